"""`nprim.collect`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from nprim_dashboards import LOOPBACK
from nprim_models.core.config_files import read_toml
from nprim_orchestrator.api.arguments import (
    FINAL_METRICS,
    PathLike,
    as_list,
    as_name,
    as_path,
    cluster_of,
    job_metrics,
    optional_path,
    require_count,
    require_tables,
    settings_from,
)
from nprim_orchestrator.campaigns import collect as collecting
from nprim_orchestrator.campaigns.aircraft import AircraftLike
from nprim_orchestrator.campaigns.collection_settings import PolicyPilot, collection_from


def collect(
    out: PathLike,
    *,
    samples: int,
    seed: int | None = None,
    policy: PathLike | None = None,
    pilot: str | None = None,
    scenarios: PathLike | Sequence[PathLike] | None = None,
    sim: str | None = None,
    preset: str | None = None,
    aircraft: AircraftLike | None = None,
    config: PathLike | None = None,
    workers: int | None = None,
    address: str | None = None,
    worker_config: PathLike | None = None,
    metrics_port: int | None = None,
    metrics_host: str = LOOPBACK,
    pushgateway: str | None = None,
    **settings: Any,
) -> Path:
    """Fly through training worlds, and store each plan's inputs and labels as a dataset. Calling it again resumes.

    Worlds, speed limits, aircraft, sensors and wind are drawn for each flight. Whatever you state is held fixed.

    Args:
        out: The dataset's folder.
        samples: Collect at least this many. One sample is one plan, and a flight gives about a hundred.
        seed: Datasets with different seeds share no map. Default: 0.
        policy: A policy file, or a shipped policy's name. It flies and the teacher labels, as in DAgger.
        pilot: `teacher` (the default); or `expert`, the paper's, which draws only maps and keeps only its successes.
        scenarios: Any but scans, to fly in place of the drawn worlds, such as `walkers`. The shards take turns.
        sim: `native` (the default), `gazebo` or `isaac`.
        preset: Fly only `paper`, or only `field`: a 1.8 kg aircraft with a Mid-360, flown through PX4.
        aircraft: An aircraft file, or a dict of its keys. Other arguments win over it.
        config: A TOML file of settings. Arguments win over it.
        workers: How many run at once. Default: one for each core. With one, Ray is not started.
        address: A Ray cluster, as `ray://HOST:PORT` or `auto`. Default: the one that this program has joined, if any.
        worker_config: A TOML file of what each worker asks Ray for.
        metrics_port: Serve Prometheus metrics on this port while it runs.
        metrics_host: The interface to serve them on.
        pushgateway: The URL of a Pushgateway for their final values.
        **settings: Any key of that file, with a dict for a table, such as `sensor={"kind": "mid360"}`.

    Returns:
        The dataset's folder.

    Raises:
        InputError: A setting is wrong, or the folder holds a dataset that was collected with other settings.
    """
    require_tables(settings)
    names = as_list(scenarios)
    arguments = {"seed": seed, "pilot": pilot, "scenarios": names, "preset": preset, "simulation": {"name": sim}}
    options, file, folder = settings_from(arguments, settings), optional_path(config), as_path(out)
    student = None if policy is None else PolicyPilot.read(as_name(policy))
    collection = collection_from(read_toml(file) if file else {}, str(file or ""), options, aircraft, student)
    with (
        job_metrics("collect", folder / FINAL_METRICS, metrics_port, metrics_host, pushgateway) as metrics,
        cluster_of(address, workers, worker_config) as cluster,
    ):
        collecting.collect(collection, require_count("samples", samples), folder, cluster, metrics, student)
    return folder
