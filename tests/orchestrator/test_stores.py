import resource
import shutil
import sqlite3
from itertools import islice

import numpy as np
import pytest
from hypothesis import given, strategies

from command_line import rows, shards
from nprim_models.core.files import append_whole
from nprim_models.errors import InputError, NprimError
from nprim_models.training.dataset import DatasetIndex, read_whole, shard_name
from nprim_orchestrator.commands import dataset
from nprim_orchestrator.commands.report import report
from nprim_orchestrator.stores.results import open_results
from nprim_orchestrator.stores.shards import ShardStore
from nprim_sim_workers.jobs.benchmark import Result
from nprim_sim_workers.jobs.collection import Collection
from nprim_sim_workers.jobs.collector import Collector, Shard
from nprim_sim_workers.jobs.trial import EpisodeSpec
from nprim_sim_workers.vehicle.vehicle import Vehicle
from rigs import EXPERTS, flown, trial, write_dataset

LOST = Result.lost("the worker died")


@given(order=strategies.permutations(range(8)))
def test_a_dataset_does_not_depend_on_the_order_of_arrival(tmp_path_factory, order):
    folder = tmp_path_factory.mktemp("shards")
    store = ShardStore(folder, EXPERTS, 35)
    for index in order:
        store.add(index, Shard(bytes([index]), 10 * (index != 2), []))
    store.drop_surplus()
    assert sorted(path.name for path in folder.iterdir()) == [shard_name(index) for index in range(5)]
    assert (store.samples, store.missing_samples) == (40, 0)


def test_a_deleted_shard_is_collected_again_and_a_smaller_request_deletes_none(dataset_folder, tmp_path):
    folder = shutil.copytree(dataset_folder, tmp_path / "copy")
    ShardStore(folder, EXPERTS, 1).drop_surplus()
    (folder / shard_name(1)).unlink()
    assert list(islice(ShardStore(folder, EXPERTS, 10**6).missing_shards(), 3)) == [1, 4, 5]


def test_an_episodes_id_follows_everything_that_decides_it():
    changes = [{}, {"speed_mps": 3.0}, {"policy_sha256": "0"}, {"code": None}, {"worlds": "tuning"}]
    ids = [EpisodeSpec(trial(**change), seed).id for change in changes for seed in (0, 1)]
    assert len(set(ids)) == len(ids)
    assert EpisodeSpec(trial(release="9"), 0).id == ids[0]


def test_other_settings_under_the_same_labels_are_refused_and_other_labels_are_added(tmp_path):
    windy = trial(vehicle=Vehicle(conditions={"gust_mps": 2}))
    with open_results(tmp_path, create=True) as store:
        store.admit([trial()], {})
        store.add([(EpisodeSpec(trial(), 0), flown())])
        with pytest.raises(InputError, match=r"vehicle\.conditions\.gust_mps was 0\.0 and is now 2\.0"):
            store.admit([trial(speed_mps=2.0), windy], {})
        store.admit([trial(), trial(speed_mps=2.0)], {})
        assert [set(store.finished_seeds(t, False)) for t in (trial(), trial(speed_mps=2.0))] == [{0}, set()]


def test_lost_flights_and_missing_traces_are_flown_again_and_count_once(tmp_path):
    with open_results(tmp_path, create=True) as store:
        store.admit([trial()], {})
        for seed, result in enumerate([LOST, flown(), Result({"outcome": "success"}, trace=b"trace")]):
            store.add([(EpisodeSpec(trial(), seed), result)])
        assert set(store.finished_seeds(trial(), with_trace=False)) == {1, 2}
        assert set(store.finished_seeds(trial(), with_trace=True)) == {2}
        store.add([(EpisodeSpec(trial(), 0), flown("collision"))])
        store.add([(EpisodeSpec(trial(), 1), LOST)])
        store.export()
    assert [row["outcome"] for row in rows(tmp_path)] == ["collision", "success", "success"]


def test_a_trace_added_later_changes_nothing_else_in_its_row(tmp_path):
    with open_results(tmp_path, create=True) as store:
        store.admit([trial()], {})
        store.add([(EpisodeSpec(trial(), 0), flown(plan_ms_p50=1))])
        with pytest.raises(InputError, match="flies differently"):
            store.add([(EpisodeSpec(trial(), 0), Result({"outcome": "stuck"}, trace=b"trace"))])
        store.add([(EpisodeSpec(trial(), 0), Result({"outcome": "success", "plan_ms_p50": 2}, trace=b"trace"))])
        (row,) = store.rows(trial())
    assert (row["plan_ms_p50"], (tmp_path / row["trace"]).read_bytes()) == (1, b"trace")


def test_results_from_a_later_release_are_refused(tmp_path):
    sqlite3.connect(tmp_path / "results.sqlite").execute("PRAGMA user_version = 99").close()
    with pytest.raises(InputError, match="format 99"):
        report([tmp_path])


def test_a_full_disk_loses_no_stored_flight_and_leaves_no_torn_row(tmp_path):
    expert, stored, limits = trial(), [], resource.getrlimit(resource.RLIMIT_FSIZE)
    try:
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, limits[1]))
        with pytest.raises(NprimError, match="the same command resumes"), open_results(tmp_path, create=True) as store:
            store.admit([expert], {})
            store.export()
            for seed in range(1000):
                store.add([(EpisodeSpec(expert, seed), flown())])
                stored.append(seed)
        with pytest.raises(OSError, match=r"episodes\.csv"):
            append_whole(tmp_path / "episodes.csv", b"x" * 200_000)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    with open_results(tmp_path, create=True) as store:
        assert list(store.finished_seeds(expert, False)) == stored == [int(row["seed"]) for row in rows(tmp_path)] != []


def test_a_worker_writes_its_shard_itself_only_into_this_very_run(tmp_path):
    store = ShardStore(tmp_path, EXPERTS, 1)
    with store.open_to_workers() as drop:
        direct = Collector(EXPERTS, drop).run(0)
        store.add(0, direct)
    assert direct.content is None
    assert Collector(EXPERTS, drop).run(0).content == shards(tmp_path)[shard_name(0)]
    assert [path.name for path in tmp_path.iterdir()] == [shard_name(0)]


def test_a_lost_shard_holds_up_nothing_and_gets_another_try(dataset_folder, tmp_path, capsys):
    store = ShardStore(tmp_path, EXPERTS, 1)
    store.add(0, Collector(EXPERTS).lost(0, "it died"))
    store.add(1, Shard((dataset_folder / shard_name(1)).read_bytes(), 9, []))
    assert store.missing_samples == 0
    dataset.verify(tmp_path)
    assert "shard-000000.h5 is empty, since its job failed: it died" in capsys.readouterr().out
    assert ShardStore(tmp_path, EXPERTS, 1).missing_samples == 0
    assert list(islice(ShardStore(tmp_path, EXPERTS, 10**6).missing_shards(), 2)) == [0, 2]


def test_verify_names_every_damaged_or_missing_shard(dataset_folder, tmp_path, capsys):
    dataset.verify(folder := shutil.copytree(dataset_folder, tmp_path / "copy"))
    content = bytearray((folder / shard_name(0)).read_bytes())
    content[len(content) // 2] ^= 1
    (folder / shard_name(0)).write_bytes(content)
    (folder / shard_name(1)).unlink()
    (folder / shard_name(3)).write_bytes(content[:5000])
    with pytest.raises(InputError, match="3 shards"):
        dataset.verify(folder)
    printed = capsys.readouterr().out
    assert [shard_name(index) in printed for index in range(4)] == [True, True, False, True]


def test_a_merge_keeps_each_map_once_and_each_flight_apart(dataset_folder, tmp_path):
    (other := tmp_path / "other").mkdir()
    parts = [
        DatasetIndex.open(dataset_folder),
        DatasetIndex.open(write_dataset(other, 1, Collection(pilot="expert", seed=5))),
    ]
    dataset.merge([dataset_folder, other, dataset_folder], tmp_path / "merged")
    merged = DatasetIndex.open(tmp_path / "merged")
    assert (merged.samples, merged.config["seed"]) == (sum(part.samples for part in parts), [0, 5])
    assert len(np.unique(np.concatenate(merged.episodes))) == sum(len(one) for part in parts for one in part.episodes)
    np.testing.assert_array_equal(read_whole(merged.shards[-1])["points"], read_whole(parts[1].shards[0])["points"])
    with pytest.raises(InputError, match="already exists"):
        dataset.merge([other], tmp_path / "merged")
    with pytest.raises(InputError, match=r"speed_mps was 4\.0 and is now 3\.0"):
        dataset.merge(
            [dataset_folder, write_dataset(other, 1, Collection(pilot="expert", speed_mps=3))], tmp_path / "mixed"
        )
