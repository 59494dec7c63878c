import shutil
import sqlite3
from html import unescape
from itertools import islice
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, strategies

from command_line import rows
from nprim_models.errors import InputError
from nprim_models.learning.dataset import shard_name
from nprim_models.scan import MID360_TILT_DEG
from nprim_orchestrator.campaign import Campaign, resolve
from nprim_orchestrator.commands.report import report
from nprim_orchestrator.config_files import load
from nprim_orchestrator.reporting.statistics import paired_test, wilson_interval
from nprim_orchestrator.reporting.summary import summarise
from nprim_orchestrator.stores.results import open_results
from nprim_orchestrator.stores.shards import ShardStore
from nprim_sim_workers.jobs.benchmark import Result
from nprim_sim_workers.jobs.collection import Collection, Shard
from nprim_sim_workers.jobs.trial import Episode
from nprim_sim_workers.vehicle import Vehicle

LOST = Result({"outcome": "infrastructure_error", "detail": "the worker died"})


def trial(**changes):
    return resolve(Campaign(planners=("expert",)), Path(), Path()).trials[0].model_copy(update=changes)


def flown(outcome="success", **measures):
    return Result({"outcome": outcome, **measures}, np.array([[-32, 0, 3], [0, 1, 3]], np.float32))


@given(order=strategies.permutations(range(8)))
def test_a_dataset_does_not_depend_on_the_order_of_arrival(tmp_path_factory, order):
    folder = tmp_path_factory.mktemp("shards")
    store = ShardStore(folder, Collection(), 35)
    for index in order:
        store.add(index, Shard(bytes([index]), 10 * (index != 2), []))
    store.drop_surplus()
    assert sorted(path.name for path in folder.iterdir()) == [shard_name(index) for index in range(5)]
    assert (store.samples, store.missing_samples) == (40, 0)


def test_a_deleted_shard_is_collected_again_and_a_smaller_request_deletes_none(dataset_folder, tmp_path):
    folder = shutil.copytree(dataset_folder, tmp_path / "copy")
    ShardStore(folder, Collection(), 1).drop_surplus()
    (folder / shard_name(1)).unlink()
    assert list(islice(ShardStore(folder, Collection(), 10**6).missing_shards(), 3)) == [1, 4, 5]


def test_an_episodes_id_follows_everything_that_decides_it():
    changes = [{}, {"speed_mps": 3.0}, {"policy_sha256": "0"}, {"release": "9"}, {"worlds": "tuning"}]
    ids = [Episode(trial(**change), seed).id for change in changes for seed in (0, 1)]
    assert len(set(ids)) == len(ids)
    assert Episode(trial(), 0).id == ids[0]


def test_other_settings_under_the_same_labels_are_refused_and_other_labels_are_added(tmp_path):
    windy = trial(vehicle=Vehicle(conditions={"gust_mps": 2}))
    with open_results(tmp_path, create=True) as store:
        store.admit([trial()])
        store.add(Episode(trial(), 0), flown())
        with pytest.raises(InputError, match=r"vehicle\.conditions\.gust_mps was 0\.0 and is now 2\.0"):
            store.admit([trial(speed_mps=2.0), windy])
        store.admit([trial(), trial(speed_mps=2.0)])
        assert [store.finished_seeds(t, False) for t in (trial(), trial(speed_mps=2.0))] == [{0}, set()]


def test_lost_flights_and_missing_traces_are_flown_again_and_count_once(tmp_path):
    with open_results(tmp_path, create=True) as store:
        store.admit([trial()])
        for seed, result in enumerate([LOST, flown(), Result({"outcome": "success"}, trace=b"trace")]):
            store.add(Episode(trial(), seed), result)
        assert store.finished_seeds(trial(), with_trace=False) == {1, 2}
        assert store.finished_seeds(trial(), with_trace=True) == {2}
        store.add(Episode(trial(), 0), flown("collision"))
        store.add(Episode(trial(), 1), LOST)
        store.export()
    assert [row["outcome"] for row in rows(tmp_path)] == ["collision", "success", "success"]


def test_a_trace_added_later_changes_nothing_else_in_its_row(tmp_path):
    with open_results(tmp_path, create=True) as store:
        store.admit([trial()])
        store.add(Episode(trial(), 0), flown(plan_ms_p50=1))
        with pytest.raises(InputError, match="flies differently"):
            store.add(Episode(trial(), 0), Result({"outcome": "stuck"}, trace=b"trace"))
        store.add(Episode(trial(), 0), Result({"outcome": "success", "plan_ms_p50": 2}, trace=b"trace"))
        (row,) = store.rows(trial())
    assert (row["plan_ms_p50"], (tmp_path / row["trace"]).read_bytes()) == (1, b"trace")


@pytest.mark.parametrize(
    ("table", "ranges_m", "rows", "tilt_deg"),
    [
        ("", [9.7, 6, 9.7], [120, 40, 40], 0),
        ("range_m = 6\nrows = 40", [6, 6, 6], [40, 40, 40], 0),
        ('kind = "mid360"', [9.7, 6, 9.7], [120, 40, 40], MID360_TILT_DEG),
        ('kind = "mid360"\nmount_tilt_deg = 0', [9.7, 6, 9.7], [120, 40, 40], 0),
    ],
)
def test_each_planner_keeps_its_own_sensor_but_for_what_the_campaign_sets(tmp_path, table, ranges_m, rows, tilt_deg):
    (tmp_path / "c.toml").write_text(f"speeds_mps = [7]\n[sensor]\n{table}")
    campaign = load(Campaign(), tmp_path / "c.toml", {"planners": ["neural-primitive", "npe2enet", "expert"]})
    sensors = [trial.sensor for trial in resolve(campaign, Path(), Path()).trials]
    assert [round(sensor.range_m, 1) for sensor in sensors] == ranges_m
    assert [(sensor.rows, sensor.mount_tilt_deg) for sensor in sensors] == [(count, tilt_deg) for count in rows]


def test_results_from_a_later_release_are_refused(tmp_path):
    sqlite3.connect(tmp_path / "results.sqlite").execute("PRAGMA user_version = 99").close()
    with pytest.raises(InputError, match="format 99"):
        report(tmp_path)


def test_every_flight_counts_in_the_rate_and_only_successes_in_the_means(tmp_path):
    results = [
        flown(length_m=64, peak_speed_mps=4.3),
        flown(length_m=66, peak_speed_mps=4.5),
        flown("stuck", length_m=99),
        LOST,
    ]
    with open_results(tmp_path, create=True) as store:
        store.admit([trial()])
        for seed, result in enumerate(results):
            store.add(Episode(trial(), seed), result)
        cells = summarise(trial(), store.rows(trial())).cells
    assert (cells["success"], cells["length m"], cells["peak m/s"]) == ("2/4", "65.00", "4.50 (1 too fast)")
    assert cells["failures"] == "1 stuck, 1 infrastructure_error"


def test_a_users_names_stay_text(tmp_path, capsys):
    name = '=1+1 <script>"a",[red]$\\x$.pt'
    named = trial(planner=name, scenario_name=name)
    with open_results(tmp_path, create=True) as store:
        store.admit([named])
        store.add(Episode(named, 0), flown())
        store.add(Episode(named, 1), LOST)
        store.export()
    report(tmp_path)
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "<script>" not in page and name in unescape(page)
    assert page.count("<img") == 2
    assert capsys.readouterr().out.count(name) == 2
    assert rows(tmp_path)[0]["planner"] == f"'{name}"


def test_wilsons_interval():
    z, n, rate = 1.959964, 100, 0.97
    centre, half = rate + z**2 / (2 * n), z * np.sqrt(rate * (1 - rate) / n + z**2 / (4 * n**2))
    assert wilson_interval(97, n) == pytest.approx(np.array([centre - half, centre + half]) / (1 + z**2 / n))


def test_the_paired_test_counts_only_shared_worlds_that_differ():
    first, second = dict.fromkeys(range(30), True), {seed: seed >= 6 for seed in range(20)}
    pairing = paired_test(first, second)
    assert (pairing.worlds, pairing.only_first, pairing.only_second) == (20, 6, 0)
    assert pairing.p_value == pytest.approx(2 / 2**6)
    assert paired_test(first, first).p_value == 1
