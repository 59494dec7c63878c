import re
from pathlib import Path

import pytest

from nprim_dashboards.catalogue import Metrics
from nprim_models.errors import InputError
from nprim_orchestrator.campaigns import transfer
from nprim_orchestrator.cluster.instance import Cluster
from nprim_orchestrator.cluster.request import Request
from nprim_orchestrator.reporting.summary import summarise
from nprim_orchestrator.stores.results import open_results
from nprim_sim_workers.jobs.trial import EpisodeSpec
from rigs import flown

AIRFRAME = Path(__file__).parents[2] / "examples/airframe.toml"


def made_up(trial, seed):
    """Gusts of 4 m/s cost one flight and gusts of 6 half of them; 6 m/s collides once, and 7 never."""
    conditions = trial.vehicle.conditions
    crashes = {4: 1, 6: 10}.get(conditions.gust_mps, 0) + (trial.speed_mps == 6)
    return flown("collision" if seed < crashes else "success", length_m=64, time_s=70 / trial.speed_mps)


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """The real campaign and page, with made-up flights."""
    seen = []

    def bench(resolved, out, *_, quiet):
        if resolved.trials[0].simulation.name == "isaac":
            raise InputError("it is not installed")
        out.mkdir(exist_ok=True)
        with open_results(out, create=True) as store:
            store.admit(resolved.trials, {})
            store.add(
                [
                    (EpisodeSpec(one.trial, seed), made_up(one.trial, seed))
                    for one in resolved.planned
                    for seed in one.seeds
                ]
            )
            seen.extend(resolved.trials)
            return [summarise(trial, store.rows(trial)) for trial in store.trials()]

    def run(scenario="dense"):
        transfer.transfer("neural-primitive", AIRFRAME, scenario, 20, None, tmp_path, Cluster(Request()), Metrics())
        return re.sub(" +", " ", capsys.readouterr().out), seen

    monkeypatch.setattr(transfer, "bench", bench)
    monkeypatch.setattr(transfer, "sitl", lambda campaign, *_, quiet: seen.append(campaign) or [])
    return run


def test_it_finds_where_success_falls_and_the_highest_speed_below_every_collision(run, tmp_path):
    printed, (*trials, sitl) = run()
    assert "Gusts (m/s) 4 (19/20) 6 (10/20) 4 (19/20)" in printed
    assert "Planning delay (s) not up to 0.4 not up to 0.4 not up to 0.4" in printed
    assert "5 4.6 20/20 0 to 0.161" in printed
    assert "gazebo dense 20/20" in printed and "Not flown in isaac: it is not installed" in printed
    assert "Not flown in isaac" in (tmp_path / "transfer.html").read_text("utf-8")
    assert {(one.vehicle.airframe.mass_kg, one.sensor.kind) for one in (*trials, sitl)} == {(1.6, "mid360")}


def test_a_folder_is_for_one_subject(run):
    run()
    with pytest.raises(InputError, match="is a report on neural-primitive, dense"):
        run("sparse")
