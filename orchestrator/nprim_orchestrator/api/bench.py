"""`nprim.bench`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from nprim_dashboards import LOOPBACK
from nprim_models.errors import InputError
from nprim_orchestrator.api.arguments import (
    FINAL_METRICS,
    PathLike,
    as_list,
    as_path,
    cluster_of,
    job_metrics,
    optional_path,
    require_tables,
    settings_from,
)
from nprim_orchestrator.campaigns.aircraft import AircraftLike
from nprim_orchestrator.campaigns.campaign import read_campaign
from nprim_orchestrator.campaigns.entrants import PLANNER_NAMES
from nprim_orchestrator.campaigns.trials import Folders, Resolved, resolve


def bench(
    campaign: PathLike | None = None,
    *,
    out: PathLike,
    planners: PathLike | Sequence[PathLike] | None = None,
    scenarios: PathLike | Sequence[PathLike] | None = None,
    episodes: int | None = None,
    seed: int | None = None,
    speed_mps: float | None = None,
    guard: str | None = None,
    guarded: bool | PathLike | Sequence[PathLike] | None = None,
    sim: str | None = None,
    preset: str | None = None,
    aircraft: AircraftLike | None = None,
    studies: str | Sequence[str] | None = None,
    workers: int | None = None,
    address: str | None = None,
    worker_config: PathLike | None = None,
    metrics_port: int | None = None,
    metrics_host: str = LOOPBACK,
    pushgateway: str | None = None,
    **settings: Any,
) -> Path:
    """Fly planners through the same seeded worlds, print the table and write the report. Calling it again resumes.

    Args:
        campaign: A TOML file of settings. Arguments win over it.
        out: The results' folder.
        planners: Built-in names, policy files or `module:Class`. Default: `neural-primitive`, `expert` and `straight`.
        scenarios: Built-in names, scenario files, scans, meshes, Gazebo worlds or `module:Name`. Default: `dense`.
        episodes: Flights for each planner in each scenario. Default: 100.
        seed: Runs with different seeds share no world. Default: 0.
        speed_mps: The speed limit. Default: 4.
        guard: The safety filter of policies: `full` (the default), `check` or `off`.
        guarded: Other planners to put behind that guard and the speed limit, named as in `planners`. True names
            all of `planners`.
        sim: `native` (the default), `gazebo` or `isaac`.
        preset: `paper` (the default), or `field`: a 1.8 kg aircraft with a Mid-360, flown through PX4.
        aircraft: An aircraft file, or a dict of its keys. Other arguments win over it.
        studies: Fly only these of the campaign's studies.
        workers: How many run at once. Default: one for each core. With one, Ray is not started.
        address: A Ray cluster, as `ray://HOST:PORT` or `auto`. Default: the one that this program has joined, if any.
        worker_config: A TOML file of what each worker asks Ray for.
        metrics_port: Serve Prometheus metrics on this port while it runs.
        metrics_host: The interface to serve them on.
        pushgateway: The URL of a Pushgateway for their final values.
        **settings: Any key of a campaign file, with a dict for a table, such as `worlds="tuning"`,
            `vehicle={"conditions": {"gust_mps": 2}}` or `sweep={"input_noise": [0, 0.05]}`.

    Returns:
        The results' folder, for `load_results`.

    Raises:
        InputError: A setting or a file is wrong, or the folder holds flights that these cannot share a table with.
    """
    require_tables(settings)
    if isinstance(campaign, list | tuple) or campaign in PLANNER_NAMES:
        raise InputError(f"the first argument is a campaign file; write planners={campaign!r}")
    names = as_list(planners)
    if guarded is True and names is None:
        raise InputError("guarded=True stands for all of `planners`; give those too, or name the planners to guard")
    arguments = {
        "planners": names,
        "scenarios": as_list(scenarios),
        "episodes": episodes,
        "seed": seed,
        "speeds_mps": None if speed_mps is None else [speed_mps],
        "guard": guard,
        "guarded": (names if guarded else []) if isinstance(guarded, bool) else as_list(guarded),
        "simulation": {"name": sim},
        "preset": preset,
        "aircraft": aircraft,
    }
    resolved, folder = resolve_campaign(campaign, settings_from(arguments, settings), as_list(studies)), as_path(out)

    if any(trial.simulation.watch for trial in resolved.trials):
        if address or (workers or 1) > 1:
            raise InputError("a flight is watched on this computer, one at a time; leave out --workers and --address")
        workers = 1

    from nprim_orchestrator.campaigns import bench as benchmarking  # wrong settings need not wait for Matplotlib

    with (
        job_metrics("bench", folder / FINAL_METRICS, metrics_port, metrics_host, pushgateway) as metrics,
        cluster_of(address, workers, worker_config) as cluster,
    ):
        benchmarking.bench(resolved, folder, cluster, metrics)
    return folder


def describe(campaign: Path | None, settings: Mapping[str, Any], studies: list[str] | None, out: Path | None) -> None:
    """`nprim bench --dry-run`: check every input, and print what would be flown."""
    resolved = resolve_campaign(campaign, settings_from({}, settings), studies)

    from nprim_orchestrator.campaigns import bench as benchmarking

    benchmarking.describe(resolved, out)


def resolve_campaign(
    campaign: PathLike | None,
    options: Mapping[str, Any],
    studies: list[str] | None = None,
    classes: dict[str, type] | None = None,
) -> Resolved:
    """Its trials. A path in the file starts from the file's folder, and one in the options from the working folder."""
    file = optional_path(campaign)
    beside = file.parent if file else Path()
    planners, scenarios = (Path() if key in options else beside for key in ("planners", "scenarios"))
    folders = Folders(planners, scenarios, beside, classes=classes or {})
    return resolve(read_campaign(file, options, studies), folders)
