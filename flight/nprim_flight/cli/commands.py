"""The aircraft's commands: fly and doctor. Each imports its own work, so that `--help` is quick."""

from datetime import datetime
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from nprim_dashboards import LOOPBACK
from nprim_flight.cli.options import MetricsHost, MetricsPort, PolicyName, Pushgateway
from nprim_models.errors import InputError

app = Typer()
AircraftFile = Annotated[Path | None, Option(metavar="FILE.toml", help="The aircraft, if the mission has none.")]
_LONGEST_WAIT_S = 3600.0  # no battery lasts longer
_MISSION_HELP = "A TOML file, or a QGroundControl .plan."
_URL_HELP = "Such as serial:///dev/ttyTHS1:921600."


@app.command()
def fly(
    mission: Annotated[Path, Argument(help=_MISSION_HELP)],
    connect: Annotated[str, Option(metavar="URL", help=_URL_HELP)],
    aircraft: AircraftFile = None,
    speed: Annotated[float | None, Option(help="The speed limit in m/s. Default: the mission's, or 2.")] = None,
    policy: PolicyName = "neural-primitive",
    log: Annotated[Path | None, Option(metavar="FILE.mcap", help="Default: a new file in flights/.")] = None,
    shadow: Annotated[bool, Option("--shadow", help="Plan and log while a pilot flies; command nothing.")] = False,
    arm: Annotated[bool, Option("--arm", help="Arm and take off without asking, once the checks pass.")] = False,
    wait: Annotated[
        float | None, Option(metavar="SECONDS", help="For an act, once PX4 holds. Default: 120 if anybody is there.")
    ] = None,
    metrics_port: MetricsPort = None,
    metrics_host: MetricsHost = LOOPBACK,
    pushgateway: Pushgateway = None,
) -> None:
    """Fly a real aircraft: check it, arm it, take it through its goals and land it."""
    from nprim_flight.cli.fly import fly
    from nprim_flight.log.live_metrics import live_metrics
    from nprim_flight.missions.mission_files import load_mission
    from nprim_flight.onboard.planners import require_planner_exists

    if wait is not None and not 0 <= wait <= _LONGEST_WAIT_S:
        raise InputError(f"--wait is {wait:g}, and must be 0 to {_LONGEST_WAIT_S:g} seconds")
    loaded = load_mission(mission, aircraft, speed)
    require_planner_exists(policy)
    log = log or Path("flights", f"{datetime.now():%Y-%m-%d_%H%M%S}.mcap")
    with live_metrics("fly", Path(f"{log}.prom"), metrics_port, metrics_host, pushgateway) as metrics:
        fly(loaded, connect, policy, log, shadow, arm, wait, metrics)


@app.command()
def odometry(
    aircraft: Annotated[Path, Option(metavar="FILE.toml", help="The aircraft, with its odometry table.")],
    connect: Annotated[str, Option(metavar="URL", help="A port of its own, such as serial:///dev/ttyTHS2:921600.")],
) -> None:
    """Give PX4 its position from the lidar's points and IMU, until stopped. It commands nothing."""
    from nprim_flight.cli.odometry import run_odometry

    run_odometry(aircraft, connect)


@app.command()
def doctor(
    mission: Annotated[Path | None, Argument(help=_MISSION_HELP)] = None,
    connect: Annotated[str | None, Option(metavar="URL", help=_URL_HELP)] = None,
    aircraft: AircraftFile = None,
    policy: PolicyName = "neural-primitive",
) -> None:
    """Check that this computer, and the aircraft if a link is given, are fit to fly. It arms nothing."""
    from nprim_flight.cli.doctor import doctor
    from nprim_flight.missions.mission_files import load_mission
    from nprim_flight.onboard.planners import require_planner_exists

    if not mission and (connect or aircraft):
        raise InputError("checking the aircraft takes a mission: nprim doctor MISSION --connect URL")
    loaded = load_mission(mission, aircraft, None) if mission else None
    require_planner_exists(policy)
    doctor(loaded, connect, policy)
