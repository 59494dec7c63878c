"""The commands that run the flight program without an aircraft: sitl and replay."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from nprim_dashboards import LOOPBACK
from nprim_flight.cli.options import MetricsHost, MetricsPort, Pushgateway
from nprim_models.errors import InputError
from nprim_orchestrator.cli.options import (
    AircraftFile,
    Config,
    FastLidar,
    Folder,
    PresetName,
    Px4Build,
    Seed,
    Speed,
    Traces,
    VehicleModel,
    Watch,
    simulation_from,
    split,
)

app = Typer()


@app.command()
def sitl(
    out: Folder,
    scenario: Annotated[str | None, Option(metavar="S", help="Any that `bench` takes. Default: dense.")] = None,
    mission: Annotated[
        Path | None, Option(metavar="FILE", help="Your TOML or .plan, flown from under the scenario's start.")
    ] = None,
    episodes: Annotated[int | None, Option(help="For each fault; one takes most of a minute. Default: 1.")] = None,
    seed: Seed = None,
    px4: Px4Build = None,
    speed: Speed = None,
    control: Annotated[str | None, Option(metavar="NAME", help="px4-attitude (the default) or px4-setpoints.")] = None,
    pose: Annotated[
        str | None, Option(metavar="NAME", help="gps, outside, or lidar (our odometry). Default: the aircraft's.")
    ] = None,
    px4_parameters: Annotated[
        Path | None, Option("--px4-params", metavar="FILE", help="Your aircraft's, as QGroundControl saves them.")
    ] = None,
    gps: Annotated[str, Option(metavar="NAME", help="rtk, or ordinary: it wanders by 1 m, and 2 m in height.")] = "rtk",
    compass_error: Annotated[float, Option(metavar="DEGREES", help="Of the compass from the true heading.")] = 0.0,
    link_delay: Annotated[float | None, Option(metavar="SECONDS", help="Of MAVLink, each way. Default: 0.")] = None,
    faults: Annotated[str, Option("--fault", metavar="A,B", help="To inject at speed, one a flight; or all.")] = "none",
    acts: Annotated[str, Option(metavar="S:ACT,...", help="An operator's, such as 5:pause,3:resume,4:return.")] = "",
    policy: Annotated[
        str | None, Option(metavar="NAME", help="FILE.pt or module:Class. Default: neural-primitive.")
    ] = None,
    preset: PresetName = None,
    aircraft: AircraftFile = None,
    vehicle: VehicleModel = None,
    sim: Annotated[str | None, Option(metavar="NAME", help="native (the default) or gazebo.")] = None,
    fast_lidar: FastLidar = False,
    watch: Watch = False,
    config: Config = None,
    traces: Traces = False,
    metrics_port: MetricsPort = None,
    metrics_host: MetricsHost = LOOPBACK,
    pushgateway: Pushgateway = None,
) -> None:
    """Fly `nprim fly` itself through a simulated world, over real sockets."""
    from nprim_orchestrator.api.sitl import sitl

    sitl(
        policy,
        out=out,
        scenario=scenario,
        mission=mission,
        episodes=episodes,
        seed=seed,
        speed_mps=speed,
        px4=px4,
        pose=pose,
        px4_parameters=px4_parameters,
        gps=gps,
        compass_error_deg=compass_error,
        faults=split(faults) or [],
        acts=acts,
        preset=preset,
        aircraft=aircraft,
        config=config,
        simulation=simulation_from(sim, fast_lidar, watch),
        vehicle={"controller": control, "model": vehicle, "link": {"delay_s": link_delay}},
        traces=traces or None,
        metrics_port=metrics_port,
        metrics_host=metrics_host,
        pushgateway=pushgateway,
    )


@app.command()
def replay(
    source: Annotated[Path, Argument(metavar="LOG|DIR", help="A flight log, or a benchmark's folder.")],
    flight: Annotated[str | None, Argument(help="In a folder: an episode_id, or a row's number.")] = None,
    policy: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="For a log: FILE.pt or module:Class. Default: the class that flew, or neural-primitive.",
        ),
    ] = None,
) -> None:
    """Fly a benchmark's row again into an animation and a log, or run the navigator again on a flight log."""
    if source.is_dir() != (flight is not None) or (flight and policy):
        raise InputError("give a benchmark's folder and a flight in it, or a flight log and perhaps --policy")
    if flight is not None:
        from nprim_orchestrator.commands.refly import refly

        return refly(source, flight)
    from nprim_orchestrator.commands.replay import replay_log

    replay_log(source, policy)
