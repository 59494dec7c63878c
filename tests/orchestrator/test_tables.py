"""A table holds like things, names its figures, and credits no win to speeding."""

import csv
import json
import re
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from matplotlib.text import Text

from nprim_models.errors import InputError, NprimError
from nprim_orchestrator.campaigns.bench import describe
from nprim_orchestrator.commands.report import report
from nprim_orchestrator.reporting import charts
from nprim_orchestrator.reporting.comparison import compare
from nprim_orchestrator.reporting.paper_tables import summary_tex
from nprim_orchestrator.reporting.style import COLUMN_IN, PAGE_IN, styles_of
from nprim_orchestrator.reporting.summary import summarise
from nprim_orchestrator.reporting.tables import cells_of, pairs_of
from nprim_orchestrator.reporting.trends import trends
from nprim_orchestrator.stores.results import open_results
from nprim_sim_workers.jobs.sitl_settings import Sitl
from nprim_sim_workers.jobs.trial import EpisodeSpec
from rigs import flown, resolved, trial, trials_of

TIMES_S = np.random.default_rng(0).normal(17, 0.3, 30)


@pytest.fixture(autouse=True)
def no_pictures(monkeypatch):
    monkeypatch.setattr("nprim_orchestrator.reporting.page._DRAWN_SETTINGS", 0)


def add(folder, trials, **measures):
    folder.mkdir(exist_ok=True)
    with open_results(folder, create=True) as store:
        store.admit(trials, {})
        store.add([(EpisodeSpec(one, 0), flown(**{"length_m": 64, "time_s": 17} | measures)) for one in trials])
    return folder


def table(path):
    return list(csv.DictReader(path.read_text("utf-8").splitlines()))


def line(slower=1.0, peak_mps=4.0, of=None):
    flights = [{"time_s": slower * time_s, "length_m": 64, "peak_speed_mps": peak_mps} for time_s in TIMES_S]
    return summarise(of or trial(), [{"seed": i, "outcome": "success"} | row for i, row in enumerate(flights)])


def test_a_scenario_file_that_changed_is_refused(tmp_path):
    (site := tmp_path / "site.toml").write_text("[forest]\ncylinders = 60", encoding="utf-8")
    add(tmp_path, trials_of(planners=["expert"], scenarios=[str(site)]))
    site.write_text("[forest]\ncylinders = 0", encoding="utf-8")
    with pytest.raises(InputError, match="cylinders was 60 and is now 0"):
        add(tmp_path, trials_of(planners=["straight"], scenarios=[str(site)]))


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"worlds": "tuning"}, "worlds was"),
        ({"scenario": {"tolerance_m": 3}}, "tolerance_m was"),
        ({"vehicle": {"airframe": {"radius_m": 0.1}}}, "radius_m was"),
        ({"vehicle": {"conditions": {"gust_mps": 1}}}, "gust_mps was"),
        ({"vehicle": {"navigation": {"delay_s": 0.3}}}, "delay_s was"),
        ({"sensor": {"range_m": 2}}, "range_m was"),
    ],
)
def test_a_table_shares_its_worlds_aircraft_and_conditions(tmp_path, changes, cause):
    add(tmp_path, trials_of(planners=["yopo", "expert"]))
    with pytest.raises(InputError, match=cause):
        add(tmp_path, trials_of(planners=["straight"], **changes))


def test_planners_keep_their_own_settings_in_one_table(tmp_path):
    for campaign in [
        {"planners": ["expert"], "expert": {"comfort_m": 0.7}},
        {"planners": ["yopo", "neural-primitive"]},
        {"planners": ["neural-primitive"], "guard": "check", "input_noise": 0.05},
        {"planners": ["ego"], "baselines": {"ego": {"horizon_m": 9}}, "delays_s": {"ego": 0.1}},
        {"planners": ["straight"], "speeds_mps": [2], "vehicle": {"conditions": {"gust_mps": 1}}},
    ]:
        add(tmp_path, trials_of(**campaign))
    report([tmp_path])
    assert [pair["setting"] for pair in table(tmp_path / "report/pairs.csv")] == ["dense, 4 m/s, native"] * 10


def test_a_table_has_one_scan_one_px4_and_one_set_of_weights_under_a_name(tmp_path):
    (ours,) = trials_of(planners=["neural-primitive"])
    scans = [ours.scenario.model_copy(update={"cloud": "a.ply", "site_sha256": sha256}) for sha256 in "12"]
    for name, first, second in [
        ("site_sha256", {"scenario": scans[0]}, {"scenario": scans[1], "planner": "b.pt"}),
        ("px4_sha256", {"sitl": Sitl(px4_sha256="1")}, {"sitl": Sitl(px4_sha256="2"), "planner": "b.pt"}),
        ("policy_sha256", {}, {"guard": "off", "policy_sha256": "2"}),
    ]:
        add(tmp_path / name, [ours.model_copy(update=first)])
        with pytest.raises(InputError, match=f"{name} was"):
            add(tmp_path / name, [ours.model_copy(update=second)])


def test_unlike_lines_that_are_already_stored_get_tables_of_their_own(tmp_path, capsys):
    add(tmp_path, trials_of(planners=["expert", "straight"]))
    with closing(sqlite3.connect(tmp_path / "results.sqlite")) as database, database:
        settings = json.loads(database.execute("SELECT settings FROM trials WHERE trial = 2").fetchone()[0])
        settings["scenario"]["forest"]["cylinders"] = 0
        database.execute("UPDATE trials SET settings = ? WHERE trial = 2", (json.dumps(settings),))
    report([tmp_path])
    assert table(tmp_path / "report/pairs.csv") == []
    assert "(table 2: scenario.forest.cylinders was 160 and is now 0)" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("windy", "figures"), [({}, 1), ({"vehicle": {"conditions": {"gust_mps": 3}}}, 0)], ids=["alike", "unlike"]
)
def test_a_curve_joins_only_like_lines(windy, figures):
    trials = trials_of(planners=["expert"], speeds_mps=[2]) + trials_of(planners=["expert"], **windy)
    assert len(list(trends([line(of=one) for one in trials], styles_of(["expert"])))) == figures


@pytest.mark.parametrize(
    ("changes", "key"),
    [
        ({"scenario": {"forest": {"cylinders": 0}}}, "scenario.forest.cylinders"),
        ({"vehicle": {"conditions": {"gust_mps": 3}}}, "vehicle.conditions.gust_mps"),
        ({"vehicle": {"gains": {"position": 8}}}, "vehicle.gains.position"),
    ],
)
def test_a_comparison_names_what_changed_and_no_gate_passes_on_another_task(tmp_path, changes, key):
    folders = [add(tmp_path / "a", [trial()]), add(tmp_path / "b", trials_of(planners=["expert"], **changes))]
    if "gains" in key:
        report(folders, fail_on_regression=True)
    else:
        with pytest.raises(NprimError, match=f"not comparable: the runs differ in {key}"):
            report(folders, fail_on_regression=True)
    assert {row["settings changed"] for row in table(tmp_path / "b/report/comparison.csv")} == {key}


def test_a_run_says_which_planners_fly_unguarded(monkeypatch, capsys):
    monkeypatch.chdir(Path(__file__).parents[2] / "examples")
    for campaign, expected in [
        ({"planners": ["my_planner:Sidestep", "npe2enet"], "guard": "check"}, "unguarded: my_planner:Sidestep."),
        ({"planners": ["my_planner:Sidestep"]}, "unguarded: my_planner:Sidestep."),
        ({"planners": ["ego", "yopo"], "guard": "full"}, "unguarded: ego, yopo."),
        ({"planners": ["expert"], "input_noise": 0.1}, "without it: expert."),
        ({"planners": ["my_planner:Sidestep"], "guard": "off"}, "trials."),
    ]:
        describe(resolved(**campaign), None)
        assert capsys.readouterr().out.endswith(f"{expected}\n")


def test_a_chart_shows_the_figures_of_its_table():
    flights = [
        {"plan_ms_p50": ms, "mapping_ms": 3 * ms, "other_ms": ms, "length_m": 60 + ms, "seed": ms, "outcome": "success"}
        for ms in (1, 2, 9)
    ]
    skewed = summarise(trial(), flights)
    _, plan, length, *_ = charts.measures([skewed], styles_of(["expert"])).axes
    assert [bar.get_width() for bar in plan.patches] == [1.5, 0.5]
    assert "Median" in plan.get_xlabel() and cells_of(skewed)["median plan ms"] == "2.00"
    assert length.lines[0].get_xdata() == [64] and cells_of(skewed)["length m"].startswith("64.00")


def flights_of(planner, outcome="success", **measures):
    rows = [{"seed": seed, "outcome": outcome, "peak_speed_mps": 4.0, **measures} for seed in range(3)]
    return summarise(trials_of(planners=[planner])[0], rows)


@pytest.mark.parametrize("width_in", [COLUMN_IN, PAGE_IN])
def test_no_panel_is_empty_and_all_text_is_legible_and_on_the_page(width_in):
    failed, arrived = flights_of("straight", "collision"), flights_of("super", length_m=65, time_s=17, plan_ms_p50=9)
    styles = styles_of([failed.name, arrived.name])
    assert [axes.get_xlabel() for axes in charts.measures([failed], styles, width_in).axes] == ["Success"]
    figure = charts.measures([failed, arrived], styles, width_in)
    assert len(figure.axes) == 4 and figure.get_figwidth() == width_in
    assert min(text.get_fontsize() for text in figure.findobj(Text) if text.get_text()) >= 7
    (left, bottom), (right, top) = figure.get_tightbbox().get_points()
    assert min(left, bottom) >= 0 and right <= width_in and top <= figure.get_figheight()


def test_success_is_plotted_against_the_density_of_plain_forests():
    lines = [line(of=one) for one in trials_of(planners=["expert"], scenarios=["dense", "thicket", "wires", "poles"])]
    ((caption, draw),) = trends(lines, styles_of(["expert"]))
    assert "density" in caption and list(draw(COLUMN_IN).axes[0].get_xticks()) == [16, 33]


def test_a_papers_table_has_the_best_rival_in_bold_and_no_win_for_speeding():
    lines = [
        flights_of("teacher", length_m=60, time_s=15),
        flights_of("ego", length_m=64, time_s=16, peak_speed_mps=5.0),
        flights_of("super", length_m=65, time_s=17),
    ]
    tex = summary_tex({"dense": lines})
    assert re.findall(r"textbf\{(\d\d)\.", tex) == ["64", "17"]
    assert r"\label{tab:summary-1}" in tex and "SUPER (reimplemented) & 3 &" in tex and r"$\pm$ is half" in tex


def test_every_table_names_its_planning_time_and_marks_speeding(tmp_path, capsys):
    report([add(tmp_path, [trial()], plan_ms_p50=1.25, peak_speed_mps=4.1)])
    for text in (capsys.readouterr().out, (tmp_path / "report.html").read_text("utf-8")):
        assert "4.10 (1 too fast)" in text and "17.00 (too fast)" in text and "median plan ms" in text
    tex = (tmp_path / "report/summary.tex").read_text("utf-8")
    assert r"17.00$^\ddagger$" in tex and r"$^\ddagger$ marks a planner that broke the speed limit" in tex
    (row,) = table(tmp_path / "report/summary.csv")
    assert (row["plan_ms_p50"], row["peak_speed_mps"], row["too_fast"]) == ("1.25", "4.1", "1")


@pytest.mark.parametrize(
    ("peak_mps", "conditions", "is_marked"),
    [
        (4.08, {}, False),
        (4.09, {}, True),
        (4.3, {"gust_mps": 1}, False),
        (4.3, {"wind_mps": [0, 4, 0]}, False),
        (4.5, {"gust_mps": 1}, True),
    ],
)
def test_the_speed_limit_holds_to_2_percent_in_still_air(peak_mps, conditions, is_marked):
    (flying,) = trials_of(planners=["expert"], vehicle={"conditions": conditions})
    assert ("too fast" in cells_of(line(peak_mps=peak_mps, of=flying))["peak m/s"]) == is_marked


def test_speeding_wins_no_pair_and_no_comparison():
    speeding, lawful, quicker = line(0.95, 4.2), line(), line(0.9)

    def paired(*lines):
        return pairs_of(lines)[0]["B - A, time s"]

    def verdict(before, after):
        return compare([before], [after])[0][-1].verdict

    assert paired(speeding, lawful).endswith("(no win: A is too fast)")
    assert paired(lawful, speeding).endswith("(no win: B is too fast)")
    assert "(p " in paired(speeding, quicker)
    assert verdict(lawful, speeding) == "no win: too fast after"
    assert verdict(speeding, lawful) == "no win: too fast before"
    assert (verdict(speeding, quicker), verdict(quicker, speeding)) == ("better", "regression")
