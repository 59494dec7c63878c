import csv
import os
import re
import shlex
from html import unescape

import numpy as np
import pytest
from hypothesis import given
from hypothesis.strategies import integers
from mcap.reader import make_reader
from PIL import Image
from prometheus_client import generate_latest
from prometheus_client.parser import text_string_to_metric_families
from scipy import stats

from command_line import nprim, rows
from nprim_dashboards.catalogue import MAX_NAMES, Metrics
from nprim_models.errors import InputError, NprimError
from nprim_orchestrator.campaigns.flight_counts import count_flight
from nprim_orchestrator.commands.refly import refly
from nprim_orchestrator.commands.report import report
from nprim_orchestrator.reporting.statistics import half_interval, holm, paired_test, wilson_interval
from nprim_orchestrator.reporting.summary import summarise
from nprim_orchestrator.reporting.tables import cells_of
from nprim_orchestrator.stores.results import open_results
from nprim_sim_workers.jobs.benchmark import Benchmarker, Result
from nprim_sim_workers.jobs.trial import EpisodeSpec
from rigs import flown, trial, trials_of

LOST = Result.lost("the worker died")
NAME = '=1+1 <script>"a",[red]$\\x$_%.pt'


def run_in(folder, results, first_seed=0, of=None):
    folder.mkdir(exist_ok=True)
    of = of or trial()
    with open_results(folder, create=True) as store:
        store.admit([of], {})
        store.add([(EpisodeSpec(of, seed), result) for seed, result in enumerate(results, first_seed)])
        store.export()
    return folder


def test_every_flight_counts_in_the_rate_and_only_successes_in_the_means(tmp_path):
    results = [
        flown(length_m=64, peak_speed_mps=4.05),
        flown(length_m=66, peak_speed_mps=4.5),
        flown("stuck", length_m=99),
        LOST,
    ]
    with open_results(run_in(tmp_path, results), create=False) as store:
        cells = cells_of(summarise(trial(), store.rows(trial())))
    assert (cells["success"], cells["length m"], cells["peak m/s"]) == ("2/4", "65.00 ± 12.71", "4.50 (1 too fast)")
    assert cells["failures"] == "1 stuck, 1 infrastructure_error"


def test_report_writes_a_deleted_table_again(tmp_path):
    table = run_in(tmp_path, [flown()]) / "episodes.csv"
    before = table.read_bytes()
    table.unlink()
    report([tmp_path])
    assert table.read_bytes() == before


def test_a_read_only_folder_still_gives_its_tables_and_comparison(tmp_path):
    folder = run_in(tmp_path / "run", [flown(length_m=64, time_s=17)])
    files = {path: path.read_bytes() for path in folder.iterdir()}
    for path in [*files, folder]:
        path.chmod(0o555)
    as_any_user = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []  # root may write anywhere
    printed = nprim("report run run --fail-on-regression", tmp_path, as_any_user)
    folder.chmod(0o755)
    assert "1/1" in printed and "the same 1" in printed and "run is read-only" in printed
    assert {path: path.read_bytes() for path in folder.iterdir()} == files


def test_a_swept_tilt_gets_its_figure(tmp_path):
    for tilted in trials_of(planners=["expert"], sweep={"sensor": {"mount_tilt_deg": [0, -10]}}):
        with open_results(tmp_path, create=True) as store:
            store.admit([tilted], {})
            store.add([(EpisodeSpec(tilted, 0), flown())])
    report([tmp_path])
    assert list(tmp_path.glob("report/*success-against-sensor-mount-tilt-deg.pdf"))


def test_a_users_names_stay_text(tmp_path, capsys):
    named = trial(planner=NAME, scenario_name=NAME, study=NAME)
    folder = run_in(tmp_path / "a b;'c", [flown(), flown("collision"), LOST], of=named)
    report([folder, folder])
    for page in ("report.html", "comparison.html"):
        html = (folder / page).read_text(encoding="utf-8")
        assert "<script>" not in html and NAME in unescape(html)
    commands = re.findall("<code>(nprim replay .*?)</code>", unescape((folder / "report.html").read_text("utf-8")))
    assert [shlex.split(command)[2:] for command in commands] == [
        [str(folder), row["episode_id"]] for row in rows(folder)[1:]
    ]
    assert NAME in capsys.readouterr().out
    for table in ("episodes.csv", "report/summary.csv", "report/comparison.csv"):
        assert next(csv.DictReader((folder / table).read_text("utf-8").splitlines()))["planner"] == f"'{NAME}"
    tex = (folder / "report/summary.tex").read_text("utf-8")
    assert r"\textless{}script\textgreater{}\texttt{\char34}a" in tex and r"\$\textbackslash{}x\$\_\%" in tex
    assert [path.read_bytes()[:5] for path in folder.glob("report/*.pdf")] == [b"%PDF-"] * 4


def test_names_stay_text_as_labels_and_there_are_only_so_many():
    metrics, expert = Metrics(), trial()
    for name in [NAME, *map(str, range(100))]:
        count_flight(metrics, expert.model_copy(update={"planner": name}), LOST)
    families = text_string_to_metric_families(generate_latest(metrics.registry).decode())
    (samples,) = [family.samples for family in families if family.name == "nprim_bench_episodes"]
    assert samples[0].labels["planner"] == NAME
    assert (len(samples), sum(sample.value for sample in samples)) == (MAX_NAMES + 1, 101)


@pytest.mark.parametrize(
    ("crashes", "slower", "first_seed", "planner", "fault"),
    [
        (2, 1.0, 0, "expert", None),
        (0, 1.01, 0, "expert", None),  # significant, and too small to matter
        (0, 0.8, 0, "expert", None),
        (12, 1.0, 0, "expert", "success of expert"),
        (12, 1.0, 500, "expert", "success of expert"),
        (0, 1.05, 0, "new.pt", "time_s of expert, then new.pt"),
    ],
)
def test_only_a_significant_regression_fails(tmp_path, monkeypatch, crashes, slower, first_seed, planner, fault):
    monkeypatch.setattr("nprim_orchestrator.reporting.page._DRAWN_SETTINGS", 0)
    monkeypatch.setattr("nprim_orchestrator.reporting.page._FAILURES", 0)
    times_s = np.random.default_rng(0).normal(17, 0.3, 60)
    before = run_in(tmp_path / "before", [flown(time_s=time_s, length_m=64) for time_s in times_s])
    later = [
        flown("collision" if i < crashes else "success", time_s=slower * t, length_m=64) for i, t in enumerate(times_s)
    ]
    after = run_in(tmp_path / "after", later, first_seed, trial(planner=planner))
    report([before, after])
    if fault:
        with pytest.raises(NprimError, match=fault):
            report([before, after], fail_on_regression=True)
    else:
        report([before, after], fail_on_regression=True)


def test_a_gate_does_not_pass_for_want_of_anything_to_compare(tmp_path):
    folders = [run_in(tmp_path / str(speed), [flown()], of=trial(speed_mps=speed)) for speed in (3.0, 4.0)]
    with pytest.raises(NprimError, match="nothing to compare"):
        report(folders, fail_on_regression=True)
    with pytest.raises(NprimError, match="nothing to compare with 8 flights"):
        report([run_in(tmp_path / "whole", [flown()] * 9), folders[1]], fail_on_regression=True)


def test_a_row_is_flown_again_and_explained(tmp_path, capsys):
    (straight,) = trials_of(planners=["straight"], worlds="tuning", scenario={"start": [-27, 0, 3]})
    (runner := Benchmarker([straight], {})).start()
    (row,) = rows(run_in(tmp_path, [runner.fly(EpisodeSpec(straight, 0))], of=straight))
    refly(tmp_path, "1")
    printed = capsys.readouterr().out
    assert f"collision after {float(row['time_s']):.2f} s" in printed and "not the flight" not in printed
    assert "The sensor showed that spot" in printed and "the plan itself collides" in printed
    with Image.open(tmp_path / f"replays/{row['episode_id']}.gif") as animation:
        assert animation.n_frames >= 10 * float(row["time_s"])
    with (tmp_path / f"replays/{row['episode_id']}.mcap").open("rb") as log:
        assert {channel.topic for _, channel, _ in make_reader(log).iter_messages()} == {
            "/scan",
            "/pose",
            "/path",
            "/event",
        }
    for absent in ("0", "2", "h12"):
        with pytest.raises(InputError, match="has no flight"):
            refly(tmp_path, absent)


@given(integers(0, 300), integers(1, 300))
def test_the_intervals_and_the_paired_test_are_scipys(successes, failures):
    exact = stats.binomtest(successes, flights := successes + failures)
    assert wilson_interval(successes, flights) == pytest.approx(tuple(exact.proportion_ci(method="wilson")))
    won = np.arange(flights) < successes
    assert paired_test(won, ~won).p_value == pytest.approx(exact.pvalue)
    values = np.random.default_rng(successes).random(flights + 1)
    assert half_interval(values) == pytest.approx(stats.t.interval(0.95, flights, 0, stats.sem(values))[1])


def test_the_paired_test_counts_only_worlds_that_differ():
    first, second = np.ones(20, bool), np.arange(20) >= 6
    pairing = paired_test(first, second)
    assert (pairing.worlds, pairing.only_first, pairing.only_second) == (20, 6, 0)
    assert pairing.p_value == pytest.approx(2 / 2**6)
    assert paired_test(first, first).p_value == 1


def test_holms_correction():
    assert holm([0.04, 0.01, 0.03, 0.6]) == pytest.approx([0.09, 0.04, 0.09, 0.6])
