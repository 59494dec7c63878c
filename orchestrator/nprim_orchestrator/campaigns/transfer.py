"""`nprim transfer`: one policy on one aircraft, in every installed simulator and in ever worse conditions."""

import math
from pathlib import Path
from typing import Any

from nprim_dashboards.catalogue import Metrics
from nprim_flight.missions.aircraft import LIDAR_KIND
from nprim_models.core.config_files import changed
from nprim_models.core.files import write_whole
from nprim_models.errors import InputError, NprimError
from nprim_orchestrator.campaigns.aircraft import with_aircraft
from nprim_orchestrator.campaigns.bench import bench
from nprim_orchestrator.campaigns.campaign import variants_of
from nprim_orchestrator.campaigns.sitl import SITL_CAMPAIGN, sitl
from nprim_orchestrator.campaigns.trials import Folders, resolve
from nprim_orchestrator.campaigns.vehicle_model import with_model
from nprim_orchestrator.cluster.instance import Cluster
from nprim_orchestrator.reporting import margins
from nprim_orchestrator.reporting.summary import Summary
from nprim_orchestrator.reporting.terminal import print_table
from nprim_orchestrator.stores.folder import claim_folder
from nprim_orchestrator.stores.results import ResultStore, open_results
from nprim_sim_workers.backends.simulator import SIMULATORS
from nprim_sim_workers.jobs.trial import Trial
from nprim_sim_workers.sitl.px4 import find_px4

_EPISODES_PER_SITL_FLIGHT = 10  # SITL runs in real time, so it flies fewer


def transfer(
    policy: str,
    aircraft_file: Path,
    scenario: str,
    episodes: int,
    px4: Path | None,
    out: Path,
    cluster: Cluster,
    metrics: Metrics,
    model: Path | None = None,
) -> None:
    """Find how much margin a policy has on an aircraft, print the tables and write `transfer.html` in `out`."""
    base = with_aircraft({"planners": [policy], "scenarios": [scenario], "episodes": episodes}, "", aircraft_file)
    base, _ = with_model(base | {"simulation": {"name": "native"}}, "", {"vehicle": {"model": model and str(model)}})
    studies: dict[str, Any] = {key: {"sweep": {key: list(sweep.values)}} for key, sweep in margins.SWEEPS.items()}
    studies = {"native": {}} | studies | {margins.SPEED: {"speeds_mps": list(margins.SPEEDS_MPS)}}
    native = resolve(variants_of(base | {"studies": studies}, "", {}), Folders())
    if not (first := native.trials[0]).policy_sha256 or first.baseline:
        raise InputError(f"{policy} is not a policy that can fly an aircraft")

    px4, skipped = px4 and find_px4(px4), dict[str, str]()
    with claim_folder(out):
        _require_same_subject(out / "simulated", first)
        lines = bench(native, out / "simulated", cluster, metrics, quiet=True)
        for name in (name for name in SIMULATORS if name != "native"):
            in_simulator = base | {"studies": {name: {"simulation": {"name": name, "fast_lidar": True}}}}
            try:
                lines = bench(
                    resolve(variants_of(in_simulator, "", {}), Folders()),
                    out / "simulated",
                    cluster,
                    metrics,
                    quiet=True,
                )
            except NprimError as error:
                skipped[name] = str(error)
        lines += _fly_in_sitl(base, px4, out / "sitl", metrics, skipped)
        page, tables = margins.render_margins(lines, skipped, policy, str(aircraft_file))
        write_whole(out / "transfer.html", page)
    for title, rows in tables.items():
        print_table(title, rows)
    for name, why in skipped.items():
        print(f"\nNot flown in {name}: {why}.")
    print(f"\nReport: {(out / 'transfer.html').resolve()}")


def _require_same_subject(folder: Path, trial: Trial) -> None:
    """Refuse a folder that holds another policy, scenario or sensor, since a report is about one of each."""
    if ResultStore.exists_in(folder):
        with open_results(folder, create=False) as store:
            subjects = {(one.planner, one.scenario_name, one.sensor.name) for one in store.trials()}
        if others := subjects - {(trial.planner, trial.scenario_name, trial.sensor.name)}:
            raise InputError(f"{folder.parent} is a report on {', '.join(others.pop())}; choose another --out")


def _fly_in_sitl(
    base: dict[str, Any], px4: Path | None, out: Path, metrics: Metrics, skipped: dict[str, str]
) -> list[Summary]:
    if base.get("sensor", {}).get("kind") != LIDAR_KIND:
        skipped["SITL"] = 'the flight program reads only a Mid-360, and the aircraft has no sensor.kind = "mid360"'
        return []
    try:
        campaign = changed(SITL_CAMPAIGN, base | {"episodes": math.ceil(base["episodes"] / _EPISODES_PER_SITL_FLIGHT)})
        return sitl(campaign, px4, {}, ["none"], out, metrics, quiet=True)
    except InputError as error:  # that the flight program refuses this aircraft is a finding
        skipped["SITL"] = str(error)
        return []
