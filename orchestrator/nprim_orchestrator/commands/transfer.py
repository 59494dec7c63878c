"""`nprim transfer`: one policy on one airframe, through every simulator at hand and ever worse conditions."""

from pathlib import Path
from typing import Any

from nprim_dashboards.catalogue import Metrics
from nprim_flight.airframe import Airframe
from nprim_models.errors import InputError
from nprim_models.files import write_whole
from nprim_models.scan import Sensor
from nprim_models.settings import parse
from nprim_orchestrator.campaign import variants_of
from nprim_orchestrator.cluster.instance import Cluster
from nprim_orchestrator.commands.bench import bench
from nprim_orchestrator.commands.sitl import SITL_CAMPAIGN, sitl
from nprim_orchestrator.config_files import load, read_toml
from nprim_orchestrator.reporting import margins
from nprim_orchestrator.reporting.summary import Summary
from nprim_orchestrator.reporting.terminal import print_table
from nprim_orchestrator.stores.folder import claim
from nprim_orchestrator.trials import Folders, resolve
from nprim_sim_workers.simulator import SIMULATORS, Simulation, lack_of
from nprim_sim_workers.sitl.px4 import find_px4

_SITL_SHARE = 10  # its flights run in real time, so it flies one for this many of the others


class _AirframeFile(Airframe):
    sensor: Sensor = Sensor()


def transfer(
    policy: str,
    airframe_file: Path,
    scenario: str,
    episodes: int,
    px4: Path | None,
    out: Path,
    cluster: Cluster,
    metrics: Metrics,
) -> None:
    airframe = read_toml(airframe_file)
    parse(_AirframeFile, airframe, str(airframe_file))
    sensor = airframe.pop("sensor", {})
    base = {"planners": [policy], "scenarios": [scenario], "episodes": episodes, "sensor": sensor}
    base |= {"vehicle": {"airframe": airframe, "controller": "px4-attitude"}}
    lacks = {name: None if cluster.request.address else lack_of(Simulation(name=name)) for name in SIMULATORS}
    studies = {key: {"sweep": {key: list(sweep.values)}} for key, sweep in margins.SWEEPS.items()}
    rungs = {
        name: {"simulation": {"name": name, "fast_lidar": name != "native"}} for name in SIMULATORS if not lacks[name]
    }
    plan = base | {"studies": rungs | studies | {margins.SPEED: {"speeds_mps": list(margins.SPEEDS_MPS)}}}
    resolved = resolve(variants_of(plan, "", {}), Folders())
    if not resolved.trials[0].policy_sha256 or resolved.trials[0].baseline:
        raise InputError(f"{policy} is not a policy that can fly an aircraft")

    skipped = {name: lack for name, lack in lacks.items() if lack}
    px4 = px4 and find_px4(px4)
    with claim(out / ".lock", out):
        lines = bench(resolved, out / "simulated", cluster, metrics, quiet=True)
        scene = resolved.trials[0].scenario
        level = "dense" if scene.cloud or scene.caves else scenario
        lines += _through_px4(base | {"scenarios": [level]}, px4, out / "sitl", metrics, skipped)
        page, tables = margins.render_margins(lines, skipped, policy, str(airframe_file))
        write_whole(out / "transfer.html", page)
    for title, rows in tables.items():
        print_table(title, rows)
    print(
        *(f"\nNot flown in {name}: {why}." for name, why in skipped.items()),
        f"\nReport: {(out / 'transfer.html').resolve()}",
    )


def _through_px4(
    base: dict[str, Any], px4: Path | None, out: Path, metrics: Metrics, skipped: dict[str, str]
) -> list[Summary]:
    if base["sensor"].get("kind") != "mid360":
        skipped["SITL"] = 'the flight program reads only a Mid-360, and the airframe has no sensor.kind = "mid360"'
        return []
    try:
        campaign = load(SITL_CAMPAIGN, None, base | {"episodes": -(-base["episodes"] // _SITL_SHARE)})
        return sitl(campaign, px4, "gps", ["none"], out, metrics, quiet=True)
    except InputError as error:  # that the flight program refuses this aircraft is a finding
        skipped["SITL"] = str(error)
        return []
