"""The commands of the flight program."""

from datetime import datetime
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from nprim_models.errors import InputError
from nprim_models.learning.shipped import SHIPPED_POLICIES, policy_path
from nprim_orchestrator.cli.options import (
    FINAL_METRICS,
    LOOPBACK,
    Config,
    Folder,
    MetricsHost,
    MetricsPort,
    PolicyName,
    Pushgateway,
    Px4Build,
    Seed,
    Speed,
    Traces,
    job,
    split,
)

app = Typer()
AircraftFile = Annotated[Path | None, Option(metavar="FILE.toml", help="The aircraft, if the mission has none.")]
_MISSION, _URL = "A TOML file, or a QGroundControl .plan.", "Such as serial:///dev/ttyTHS1:921600."


@app.command()
def sitl(
    out: Folder,
    scenario: Annotated[str | None, Option(metavar="S", help="Built in, or FILE.toml. Default: dense.")] = None,
    episodes: Annotated[int | None, Option(help="For each fault; one takes most of a minute. Default: 1.")] = None,
    seed: Seed = None,
    px4: Px4Build = None,
    speed: Speed = None,
    control: Annotated[str | None, Option(metavar="NAME", help="px4-attitude (the default) or px4-setpoints.")] = None,
    pose: Annotated[str, Option(metavar="NAME", help="gps, or outside: late and drifting, with no GPS.")] = "gps",
    faults: Annotated[str, Option("--fault", metavar="A,B", help="To inject at speed, one a flight; or all.")] = "none",
    policy: Annotated[str | None, Option(metavar="FILE.pt", help="Default: neural-primitive.")] = None,
    config: Config = None,
    traces: Traces = False,
    metrics_port: MetricsPort = None,
    metrics_host: MetricsHost = LOOPBACK,
    pushgateway: Pushgateway = None,
) -> None:
    """Fly `nprim fly` itself through a simulated world, over real sockets."""
    from nprim_orchestrator.commands.sitl import SITL_CAMPAIGN, sitl
    from nprim_orchestrator.config_files import load

    options = {
        "planners": None if policy is None else [policy],
        "scenarios": None if scenario is None else [scenario],
        "episodes": episodes,
        "seed": seed,
        "speeds_mps": None if speed is None else [speed],
        "vehicle": {"controller": control},
        "traces": traces or None,
    }
    with job("sitl", out / FINAL_METRICS, metrics_port, metrics_host, pushgateway) as metrics:
        sitl(load(SITL_CAMPAIGN, config, options), px4, pose, split(faults) or [], out, metrics)


@app.command()
def fly(
    mission: Annotated[Path, Argument(help=_MISSION)],
    connect: Annotated[str, Option(metavar="URL", help=_URL)],
    aircraft: AircraftFile = None,
    speed: Annotated[float | None, Option(help="The speed limit in m/s. Default: the mission's, or 2.")] = None,
    policy: PolicyName = "neural-primitive",
    log: Annotated[Path | None, Option(metavar="FILE.mcap", help="Default: a new file in flights/.")] = None,
    shadow: Annotated[bool, Option("--shadow", help="Plan and log while a pilot flies; command nothing.")] = False,
    arm: Annotated[bool, Option("--arm", help="Arm and take off without asking, once the checks pass.")] = False,
    metrics_port: MetricsPort = None,
    metrics_host: MetricsHost = LOOPBACK,
    pushgateway: Pushgateway = None,
) -> None:
    """Fly a real aircraft: check it, arm it, take it through its goals and land it."""
    from nprim_orchestrator.commands.fly import fly
    from nprim_orchestrator.mission_files import load_mission

    loaded, policy_file = load_mission(mission, aircraft, speed), _policy_file(policy)
    log = log or Path("flights", f"{datetime.now():%Y-%m-%d_%H%M%S}.mcap")
    with job("fly", Path(f"{log}.prom"), metrics_port, metrics_host, pushgateway) as metrics:
        fly(loaded, connect, policy_file, log, shadow, arm, metrics)


@app.command()
def doctor(
    mission: Annotated[Path | None, Argument(help=_MISSION)] = None,
    connect: Annotated[str | None, Option(metavar="URL", help=_URL)] = None,
    aircraft: AircraftFile = None,
    policy: PolicyName = "neural-primitive",
) -> None:
    """Check that this computer, and the aircraft if a link is given, are fit to fly. It arms nothing."""
    from nprim_orchestrator.commands.doctor import doctor
    from nprim_orchestrator.mission_files import load_mission

    if not mission and (connect or aircraft):
        raise InputError("checking the aircraft takes a mission: nprim doctor MISSION --connect URL")
    doctor(load_mission(mission, aircraft, None) if mission else None, connect, _policy_file(policy))


@app.command()
def replay(
    source: Annotated[Path, Argument(metavar="LOG|DIR", help="A flight log, or a benchmark's folder.")],
    flight: Annotated[str | None, Argument(help="In a folder: an episode_id, or a row's number.")] = None,
    policy: Annotated[str | None, Option(metavar="FILE.pt", help="For a log. Default: neural-primitive.")] = None,
) -> None:
    """Fly a benchmark's row again into an animation and a log, or run the navigator again on a flight log."""
    if source.is_dir() != (flight is not None) or (flight and policy):
        raise InputError("give a benchmark's folder and a flight in it, or a flight log and perhaps --policy")
    if flight is not None:
        from nprim_orchestrator.commands.refly import refly

        return refly(source, flight)
    from nprim_models.learning.policy import read_policy_file
    from nprim_orchestrator.commands.replay import replay_log

    file = _policy_file(policy or "neural-primitive")
    replay_log(source, read_policy_file(file), file.name)


def _policy_file(name: str) -> Path:
    if not (path := policy_path(name, Path())).is_file():
        raise InputError(f"policy file {name} does not exist; the shipped policies are {', '.join(SHIPPED_POLICIES)}")
    return path
