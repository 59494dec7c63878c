"""The `nprim` command. Each command imports its own work, so that `--help` is quick and a light install runs."""

import signal
import sys
from pathlib import Path
from typing import Annotated, NoReturn

import typer
from typer import Argument, Option

from nprim_models.errors import InputError, NprimError, unknown_name
from nprim_models.learning.shipped import SHIPPED_POLICIES

app = typer.Typer(
    help="Collect, train, benchmark and fly learned quadrotor planners.",
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

Folder = Annotated[Path, Option(metavar="DIR", help="Where to write. Running again on it resumes.")]
Config = Annotated[Path | None, Option(metavar="FILE.toml", help="Further settings; options win over it.")]
Sim = Annotated[str | None, Option(metavar="NAME", help="native (the default) or gazebo.")]
FastLidar = Annotated[bool, Option("--fast-lidar", help="In Gazebo, use the native ray caster for the lidar.")]
Seed = Annotated[int | None, Option(help="Default: 0.")]
Speed = Annotated[float | None, Option(help="The speed limit in m/s. Default: 4.")]
Workers = Annotated[int | None, Option(min=1, max=10_000, help="Default: one for each core at hand.")]
Address = Annotated[str | None, Option(metavar="HOST:PORT", help="A Ray cluster to run on, or `auto`.")]
MetricsPort = Annotated[int | None, Option(min=1, max=65535, help="Serve Prometheus metrics on this loopback port.")]
Traces = Annotated[bool, Option("--traces", help="Keep each flight's path as HDF5.")]
AircraftFile = Annotated[Path | None, Option(metavar="FILE.toml", help="The aircraft, if the mission has none.")]
PolicyName = Annotated[str, Option(metavar="FILE.pt", help="A policy file, or a shipped policy's name.")]
_MISSION, _URL = "A TOML file, or a QGroundControl .plan.", "Such as serial:///dev/ttyTHS1:921600."


@app.command()
def collect(
    samples: Annotated[int, Option(min=1, help="Collect at least this many.")],
    out: Folder,
    sim: Sim = None,
    fast_lidar: FastLidar = False,
    solver: Annotated[str | None, Option(metavar="NAME", help="closed-form (the default) or literal.")] = None,
    seed: Seed = None,
    config: Config = None,
    workers: Workers = None,
    address: Address = None,
    metrics_port: MetricsPort = None,
) -> None:
    """Fly the expert through random maps, into a dataset."""
    from nprim_orchestrator.commands.collect import collect
    from nprim_orchestrator.config_files import load
    from nprim_orchestrator.watching import live_metrics
    from nprim_sim_workers.jobs.collection import Collection

    options = {
        "seed": seed,
        "simulation": {"name": sim, "fast_lidar": fast_lidar or None},
        "expert": {"solver": solver},
    }
    collection = load(Collection(), config, options)
    with live_metrics(metrics_port) as metrics:
        collect(collection, samples, out, workers, address, metrics)


@app.command()
def train(
    dataset: Annotated[Path, Argument(help="A folder from `nprim collect`.")],
    out: Annotated[Path, Option(metavar="FILE.pt", help="The policy to write. Running again resumes.")],
    recipe: Annotated[str, Option(metavar="NAME", help="Or npe2enet, the paper's, or yopo.")] = "neural-primitive",
    epochs: Annotated[int | None, Option(help="At most; it also scales the schedule. Default: the recipe's.")] = None,
    seed: Seed = None,
    config: Config = None,
    threads: Annotated[int, Option(min=1, max=1024, help="More CPU threads help only on idle cores.")] = 1,
    metrics_port: MetricsPort = None,
) -> None:
    """Train a policy on a dataset, and export it as TorchScript."""
    from nprim_models.learning.recipes import RECIPES
    from nprim_orchestrator.config_files import load

    if recipe not in RECIPES:
        raise unknown_name("recipe", recipe, RECIPES)
    settings = load(RECIPES[recipe], config, {"epochs": epochs, "seed": seed})

    from nprim_orchestrator.commands.train import train
    from nprim_orchestrator.watching import live_metrics

    with live_metrics(metrics_port) as metrics:
        train(dataset, recipe, settings, out, threads, metrics)


@app.command()
def bench(
    out: Folder,
    campaign: Annotated[Path | None, Argument(help="A TOML file of settings; options win over it.")] = None,
    planners: Annotated[
        str | None,
        Option(
            metavar="A,B",
            help="neural-primitive, npe2enet, expert, fast, ego, super, yopo, straight, official-NAME, FILE.pt or module:Class.",
        ),
    ] = None,
    scenarios: Annotated[
        str | None, Option(metavar="S,T", help="dense, sparse, trap, wires, rooms or FILE.toml.")
    ] = None,
    studies: Annotated[str | None, Option(metavar="A,B", help="Only these of the campaign's studies.")] = None,
    episodes: Annotated[int | None, Option(help="For each planner in each scenario. Default: 100.")] = None,
    seed: Seed = None,
    sim: Sim = None,
    fast_lidar: FastLidar = False,
    speed: Speed = None,
    sensor: Annotated[str | None, Option(metavar="KIND", help="grid (the paper's; the default) or mid360.")] = None,
    tilt: Annotated[float | None, Option(help="The sensor's, in degrees up. Default: 0, or -20 for mid360.")] = None,
    guard: Annotated[
        str | None, Option(metavar="LEVEL", help="For policies: full (the default), check or off.")
    ] = None,
    control: Annotated[
        str | None, Option(metavar="NAME", help="se3 (the default), or a model of px4-attitude or px4-setpoints.")
    ] = None,
    traces: Traces = False,
    workers: Workers = None,
    address: Address = None,
    metrics_port: MetricsPort = None,
) -> None:
    """Fly planners through the same seeded worlds, into a table and a report."""
    from nprim_orchestrator.campaign import read_campaign
    from nprim_orchestrator.trials import Folders, resolve

    options = {
        "planners": _split(planners),
        "scenarios": _split(scenarios),
        "episodes": episodes,
        "seed": seed,
        "simulation": {"name": sim, "fast_lidar": fast_lidar or None},
        "speeds_mps": None if speed is None else [speed],
        "sensor": {"kind": sensor, "mount_tilt_deg": tilt},
        "guard": guard,
        "vehicle": {"controller": control},
        "traces": traces or None,
    }
    beside_file = campaign.parent if campaign else Path()
    folders = Folders(Path() if planners else beside_file, Path() if scenarios else beside_file, beside_file)
    resolved = resolve(read_campaign(campaign, options, _split(studies)), folders)

    from nprim_orchestrator.commands.bench import bench
    from nprim_orchestrator.watching import live_metrics

    with live_metrics(metrics_port) as metrics:
        bench(resolved, out, workers, address, metrics)


@app.command()
def report(folders: Annotated[list[Path], Argument(metavar="DIR...", help="Folders from `nprim bench`.")]) -> None:
    """Print each run's table and write its report again, also for a run that was interrupted."""
    from nprim_orchestrator.commands.report import report

    for folder in folders:
        report(folder)


@app.command()
def sitl(
    out: Folder,
    scenario: Annotated[str, Option(metavar="S", help="A built-in scenario, or FILE.toml.")] = "dense",
    episodes: Annotated[int, Option(help="For each fault. A flight takes most of a minute.")] = 1,
    seed: Seed = None,
    px4: Annotated[Path | None, Option(metavar="PATH", help="A PX4 SITL build. Default: the stand-in.")] = None,
    speed: Speed = None,
    control: Annotated[str | None, Option(metavar="NAME", help="px4-attitude (the default) or px4-setpoints.")] = None,
    pose: Annotated[str, Option(metavar="NAME", help="gps, or outside: late and drifting, with no GPS.")] = "gps",
    faults: Annotated[str, Option("--fault", metavar="A,B", help="To inject at speed, one a flight; or all.")] = "none",
    policy: PolicyName = "neural-primitive",
    config: Config = None,
    traces: Traces = False,
) -> None:
    """Fly `nprim fly` itself through a simulated world, over real sockets."""
    from nprim_orchestrator.commands.sitl import SITL_CAMPAIGN, sitl
    from nprim_orchestrator.config_files import load

    options = {
        "planners": [policy],
        "scenarios": [scenario],
        "episodes": episodes,
        "seed": seed,
        "speeds_mps": None if speed is None else [speed],
        "vehicle": {"controller": control},
        "traces": traces or None,
    }
    sitl(load(SITL_CAMPAIGN, config, options), px4, pose, _split(faults) or [], out)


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
) -> None:
    """Fly a real aircraft: check it, arm it, take it through its goals and land it."""
    from nprim_orchestrator.commands.fly import fly
    from nprim_orchestrator.mission_files import load_mission
    from nprim_orchestrator.watching import live_metrics

    loaded, policy_file = load_mission(mission, aircraft, speed), _policy_file(policy)
    with live_metrics(metrics_port) as metrics:
        fly(loaded, connect, policy_file, log, shadow, arm, metrics)


@app.command()
def replay(
    log: Annotated[Path, Argument(help="A flight log from `nprim fly` or `nprim sitl`.")],
    policy: PolicyName = "neural-primitive",
) -> None:
    """Run the navigator again on a flight log, and show where it or a policy differs from what flew."""
    from nprim_orchestrator.commands.replay import replay_log

    replay_log(log, _policy_file(policy))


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


def _policy_file(name: str) -> Path:
    if name in SHIPPED_POLICIES:
        return SHIPPED_POLICIES[name]
    if not Path(name).is_file():
        raise InputError(f"policy file {name} does not exist; the shipped policies are {', '.join(SHIPPED_POLICIES)}")
    return Path(name)


def _split(names: str | None) -> list[str] | None:
    return None if names is None else [name.strip() for name in names.split(",") if name.strip()]


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        status = app(sys.argv[1:] or ["--help"], prog_name="nprim", standalone_mode=False)
    except typer.TyperException as error:
        _fail(2, error.format_message())
    except InputError as error:
        _fail(2, str(error))
    except (NprimError, OSError) as error:
        _fail(1, str(error))
    except ModuleNotFoundError as error:
        _fail(1, f"this command needs {error.name}: install the project with its `sim` extra")
    if status:  # Typer turns Ctrl-C into a status
        _fail(1, "interrupted; finished work is kept, and the same command resumes")


def _fail(status: int, message: str) -> NoReturn:
    print(f"nprim: {' '.join(message.splitlines())}", file=sys.stderr)
    sys.exit(status)
