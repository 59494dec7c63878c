"""The `nprim` command. Each command imports its own work, so that `--help` is quick and a light install runs."""

import signal
import sys
from pathlib import Path
from typing import Annotated, NoReturn

import typer
from typer import Argument, Option

from nprim_models.errors import InputError, NprimError, unknown_name

app = typer.Typer(
    help="Collect, train and benchmark learned quadrotor planners.",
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
    recipe: Annotated[str, Option(metavar="NAME", help="Or npe2enet, the paper's.")] = "neural-primitive",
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
        Option(metavar="A,B", help="neural-primitive, npe2enet, expert, fixed-library, straight or FILE.pt."),
    ] = None,
    scenarios: Annotated[
        str | None, Option(metavar="S,T", help="dense, sparse, trap, wires, rooms or FILE.toml.")
    ] = None,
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
    traces: Annotated[bool, Option("--traces", help="Keep each flight's path as HDF5.")] = False,
    workers: Workers = None,
    address: Address = None,
    metrics_port: MetricsPort = None,
) -> None:
    """Fly planners through the same seeded worlds, into a table and a report."""
    from nprim_orchestrator.campaign import Campaign, resolve
    from nprim_orchestrator.config_files import load

    options = {
        "planners": _split(planners),
        "scenarios": _split(scenarios),
        "episodes": episodes,
        "seed": seed,
        "simulation": {"name": sim, "fast_lidar": fast_lidar or None},
        "speeds_mps": None if speed is None else [speed],
        "sensor": {"kind": sensor, "mount_tilt_deg": tilt},
        "guard": guard,
        "traces": traces or None,
    }
    settings = load(Campaign(), campaign, options)
    beside_file = campaign.parent if campaign else Path()
    resolved = resolve(settings, Path() if planners else beside_file, Path() if scenarios else beside_file)

    from nprim_orchestrator.commands.bench import bench
    from nprim_orchestrator.watching import live_metrics

    with live_metrics(metrics_port) as metrics:
        bench(settings, resolved, out, workers, address, metrics)


@app.command()
def report(folders: Annotated[list[Path], Argument(metavar="DIR...", help="Folders from `nprim bench`.")]) -> None:
    """Print each run's table and write its report again, also for a run that was interrupted."""
    from nprim_orchestrator.commands.report import report

    for folder in folders:
        report(folder)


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
