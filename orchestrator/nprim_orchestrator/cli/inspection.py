"""The commands that inspect results, datasets, worlds and speed."""

import os
import platform
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option, Typer

from nprim_models.errors import InputError
from nprim_orchestrator.cli.options import split

_AVX2 = {
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "",
    "ATEN_CPU_CAPABILITY": "avx2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "OPENBLAS_CORETYPE": "Haswell",
    "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
}

app = Typer()
datasets = Typer(help="Inspect, verify or merge datasets.")
app.add_typer(datasets, name="dataset")
worlds = Typer(help="Describe, draw or export a point cloud or a scenario.")
app.add_typer(worlds, name="world")

Source = Annotated[
    str, Argument(metavar="FILE", help="A PCD, PLY, LAS or LAZ file, a scenario, a campaign or a results folder.")
]
WorldSeed = Annotated[int | None, Option(min=0, help="As in episodes.csv. Default: 0, or a run's first.")]
Stream = Annotated[
    Literal["benchmark", "tuning"] | None,
    Option("--worlds", help="Default: a campaign's or a results folder's own, and otherwise benchmark."),
]
ScenarioName = Annotated[str | None, Option(metavar="NAME", help="One of a campaign's or a results folder's.")]
FlightId = Annotated[str | None, Option(metavar="EPISODE_ID", help="The world of this row of a results folder.")]
DatasetFolder = Annotated[Path, Argument(metavar="DIR", help="A folder from `nprim collect`.")]


@app.command()
def report(
    folders: Annotated[list[Path], Argument(metavar="DIR...", help="Folders from `nprim bench`.")],
    fail: Annotated[
        bool, Option("--fail-on-regression", help="Exit with 1 if a later run is significantly worse.")
    ] = False,
) -> None:
    """Write each run's report again, and compare the later runs with the first."""
    from nprim_orchestrator.commands.report import report

    report(folders, fail)


@app.command()
def monitor(
    targets: Annotated[str, Option(metavar="A,B", help="Each a --metrics-port, as PORT or HOST:PORT.")] = "9464",
    port: Annotated[int, Option(min=1, max=65535, help="Prometheus's own, on loopback.")] = 9090,
    data: Annotated[Path, Option(metavar="DIR", help="For its config and what it stores.")] = Path("runs/prometheus"),
) -> None:
    """Start Prometheus with the shipped scrape config and alert rules."""
    from nprim_orchestrator.commands.monitor import monitor

    monitor(split(targets) or [], port, data)


@datasets.command()
def inspect(folder: DatasetFolder) -> None:
    """Say what a dataset holds."""
    from nprim_orchestrator.commands.dataset import inspect

    inspect(folder)


@datasets.command()
def verify(folder: DatasetFolder) -> None:
    """Read all of a dataset, and name each shard that is damaged or missing."""
    from nprim_orchestrator.commands.dataset import verify

    verify(folder)


@datasets.command()
def merge(
    folders: Annotated[list[Path], Argument(metavar="DIR...", help="Datasets that differ only in --seed.")],
    out: Annotated[Path, Option(metavar="DIR", help="A new folder.")],
) -> None:
    """Copy several datasets into one."""
    from nprim_orchestrator.commands.dataset import merge

    merge(folders, out)


@worlds.command()
def info(
    source: Source,
    seed: WorldSeed = None,
    stream: Stream = None,
    scenario: ScenarioName = None,
    flight: FlightId = None,
    as_json: Annotated[bool, Option("--json")] = False,
) -> None:
    """Count its points and give their bounds."""
    from nprim_orchestrator.commands.world import info
    from nprim_orchestrator.commands.world_choice import Choice

    info(source, Choice(seed, stream, scenario, flight), as_json)


@worlds.command()
def draw(
    source: Source,
    out: Annotated[Path, Option(metavar="FILE", help=".png, .svg or .pdf")],
    seed: WorldSeed = None,
    stream: Stream = None,
    scenario: ScenarioName = None,
    flight: FlightId = None,
) -> None:
    """Draw it from above, as it is flown."""
    from nprim_orchestrator.commands.world import draw
    from nprim_orchestrator.commands.world_choice import Choice

    draw(source, Choice(seed, stream, scenario, flight), out)


@worlds.command()
def export(
    source: Source,
    out: Annotated[Path, Option(metavar="FILE", help=".sdf, .usd or .pcd")],
    seed: WorldSeed = None,
    stream: Stream = None,
    scenario: ScenarioName = None,
    flight: FlightId = None,
) -> None:
    """Write it for Gazebo, Isaac Sim or a point cloud viewer."""
    from nprim_orchestrator.commands.world import export
    from nprim_orchestrator.commands.world_choice import Choice

    export(source, Choice(seed, stream, scenario, flight), out)


@app.command()
def perf(
    flights: Annotated[int, Option(min=1, max=1000, help="For each planner.")] = 10,
    train: Annotated[bool, Option(help="Also time a first flight and a policy from nothing, the longest.")] = True,
    avx2: Annotated[bool, Option("--avx2", help="Hold both sides to AVX2, on a processor with wider vectors.")] = False,
) -> None:
    """Measure how fast planning, collecting and simulating are here, each beside its baseline."""
    if avx2:
        if platform.machine() != "x86_64":
            raise InputError("--avx2 is for x86-64 processors")
        os.environ.update(_AVX2)  # before the libraries that read them are loaded
    from nprim_orchestrator.commands.perf import perf

    perf(flights, train)
