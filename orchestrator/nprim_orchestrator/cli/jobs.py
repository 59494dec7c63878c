"""The commands that run long: collect, train, bench, and all three in turn."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option, Typer

from nprim_dashboards import LOOPBACK
from nprim_flight.cli.options import MetricsHost, MetricsPort, PolicyName, Pushgateway
from nprim_models.errors import InputError
from nprim_orchestrator.cli.options import (
    Address,
    AircraftFile,
    Config,
    DryRun,
    FastLidar,
    Folder,
    PresetName,
    Px4Build,
    Seed,
    Sim,
    Speed,
    Traces,
    VehicleModel,
    Watch,
    WorkerFile,
    Workers,
    simulation_from,
    split,
)

app = Typer()


@app.command()
def collect(
    samples: Annotated[int, Option(min=1, help="Collect at least this many.")],
    out: Folder,
    policy: Annotated[
        str | None, Option(metavar="FILE.pt", help="This policy, or a shipped one, flies; the teacher labels (DAgger).")
    ] = None,
    pilot: Annotated[
        str | None, Option(metavar="NAME", help="teacher (the default), or expert: the paper's, keeping its successes.")
    ] = None,
    scenarios: Annotated[str | None, Option(metavar="S,T", help="Any but scans, in place of the drawn worlds.")] = None,
    sim: Sim = None,
    fast_lidar: FastLidar = False,
    preset: Annotated[
        str | None, Option(metavar="NAME", help="Fly only the aircraft of paper, or of field. Default: a mix of many.")
    ] = None,
    aircraft: AircraftFile = None,
    vehicle: VehicleModel = None,
    solver: Annotated[str | None, Option(metavar="NAME", help="closed-form (the default) or literal.")] = None,
    seed: Seed = None,
    config: Config = None,
    workers: Workers = None,
    address: Address = None,
    worker_file: WorkerFile = None,
    metrics_port: MetricsPort = None,
    metrics_host: MetricsHost = LOOPBACK,
    pushgateway: Pushgateway = None,
) -> None:
    """Fly through training worlds, into a dataset of labelled plans."""
    from nprim_orchestrator.api.collect import collect

    collect(
        out,
        samples=samples,
        policy=policy,
        pilot=pilot,
        scenarios=split(scenarios),
        seed=seed,
        sim=sim,
        preset=preset,
        aircraft=aircraft,
        config=config,
        simulation={"fast_lidar": fast_lidar or None},
        vehicle={"model": vehicle},
        expert={"solver": solver},
        workers=workers,
        address=address,
        worker_config=worker_file,
        metrics_port=metrics_port,
        metrics_host=metrics_host,
        pushgateway=pushgateway,
    )


@app.command()
def train(
    datasets: Annotated[list[Path], Argument(metavar="DATASET...", help="One or more folders from `nprim collect`.")],
    out: Annotated[Path, Option(metavar="FILE.pt", help="The policy to write. Running again resumes.")],
    recipe: Annotated[
        str, Option(metavar="NAME", help="Or npe2enet (the paper's), yopo, or your own as module:Name.")
    ] = "neural-primitive",
    epochs: Annotated[int | None, Option(help="At most; it also scales the schedule. Default: the recipe's.")] = None,
    seed: Seed = None,
    config: Config = None,
    threads: Annotated[int, Option(min=1, max=1024, help="More CPU threads help only on idle cores.")] = 1,
    metrics_port: MetricsPort = None,
    metrics_host: MetricsHost = LOOPBACK,
    pushgateway: Pushgateway = None,
) -> None:
    """Train a policy on datasets, and export it as TorchScript."""
    from nprim_orchestrator.api.train import train

    train(
        datasets,
        out,
        recipe=recipe,
        epochs=epochs,
        seed=seed,
        config=config,
        threads=threads,
        metrics_port=metrics_port,
        metrics_host=metrics_host,
        pushgateway=pushgateway,
    )


@app.command()
def bench(
    campaign: Annotated[Path | None, Argument(help="A TOML file of settings; options win over it.")] = None,
    out: Annotated[Path | None, Option(metavar="DIR", help="Where to write. Running again on it resumes.")] = None,
    planners: Annotated[
        str | None,
        Option(
            metavar="A,B",
            help="neural-primitive, npe2enet, hand-set, teacher, expert, fast, ego, super, yopo, yopo-full, "
            "fixed-library, straight, official-NAME, FILE.pt or module:Class.",
        ),
    ] = None,
    scenarios: Annotated[
        str | None,
        Option(
            metavar="S,T",
            help="Such as dense, sparse or thicket; or a scan, a mesh, FILE.sdf, FILE.toml or module:Name.",
        ),
    ] = None,
    studies: Annotated[str | None, Option(metavar="A,B", help="Only these of the campaign's studies.")] = None,
    episodes: Annotated[int | None, Option(help="For each planner in each scenario. Default: 100.")] = None,
    seed: Seed = None,
    sim: Sim = None,
    fast_lidar: FastLidar = False,
    preset: PresetName = None,
    aircraft: AircraftFile = None,
    vehicle: VehicleModel = None,
    speed: Speed = None,
    sensor: Annotated[str | None, Option(metavar="KIND", help="grid (the default), depth or mid360.")] = None,
    tilt: Annotated[float | None, Option(help="The sensor's, in degrees up. Default: 0, or -20 for mid360.")] = None,
    guard: Annotated[
        str | None, Option(metavar="LEVEL", help="For policies and --guarded: full (the default), check or off.")
    ] = None,
    guarded: Annotated[str | None, Option(metavar="A,B", help="Other planners to put behind the guard too.")] = None,
    control: Annotated[
        str | None, Option(metavar="NAME", help="se3 (the default), or a model of px4-attitude or px4-setpoints.")
    ] = None,
    traces: Traces = False,
    watch: Watch = False,
    dry_run: DryRun = False,
    workers: Workers = None,
    address: Address = None,
    worker_file: WorkerFile = None,
    metrics_port: MetricsPort = None,
    metrics_host: MetricsHost = LOOPBACK,
    pushgateway: Pushgateway = None,
) -> None:
    """Fly planners through the same seeded worlds, into a table and a report."""
    if not (out or dry_run):
        raise InputError("say where to write with --out DIR, or add --dry-run")
    from nprim_orchestrator.api.bench import bench, describe

    settings: dict[str, Any] = {
        "planners": split(planners),
        "scenarios": split(scenarios),
        "episodes": episodes,
        "seed": seed,
        "simulation": simulation_from(sim, fast_lidar, watch),
        "speeds_mps": None if speed is None else [speed],
        "sensor": {"kind": sensor, "mount_tilt_deg": tilt},
        "guard": guard,
        "guarded": split(guarded),
        "preset": preset,
        "aircraft": aircraft,
        "vehicle": {"controller": control, "model": vehicle},
        "traces": traces or None,
    }
    if dry_run or out is None:
        return describe(campaign, settings, split(studies), out)
    bench(
        campaign,
        out=out,
        studies=split(studies),
        workers=workers,
        address=address,
        worker_config=worker_file,
        metrics_port=metrics_port,
        metrics_host=metrics_host,
        pushgateway=pushgateway,
        **settings,
    )


@app.command()
def pipeline(
    file: Annotated[Path, Argument(metavar="FILE.toml", help="The settings of all three steps.")],
    out: Folder,
    dry_run: DryRun = False,
    workers: Workers = None,
    address: Address = None,
    worker_file: WorkerFile = None,
    metrics_port: MetricsPort = None,
    metrics_host: MetricsHost = LOOPBACK,
    pushgateway: Pushgateway = None,
) -> None:
    """Collect and train, in one round or several, and benchmark, skipping what is done."""
    from nprim_orchestrator.api.arguments import FINAL_METRICS, cluster_of, job_metrics
    from nprim_orchestrator.campaigns.pipeline import pipeline

    recorded = job_metrics("pipeline", out / FINAL_METRICS, metrics_port, metrics_host, pushgateway)
    with recorded as metrics, cluster_of(address, workers, worker_file) as cluster:
        pipeline(file, out, dry_run, cluster, metrics)


@app.command()
def transfer(
    aircraft: Annotated[Path, Argument(metavar="AIRCRAFT.toml", help="The aircraft file, as `nprim fly` takes it.")],
    out: Folder,
    policy: PolicyName = "neural-primitive",
    scenario: Annotated[str, Option(metavar="S", help="Any that `bench` takes.")] = "dense",
    vehicle: Annotated[
        Path | None, Option(metavar="MODEL.sdf", help="Your multirotor: Gazebo flies it, and the others its twin.")
    ] = None,
    episodes: Annotated[int, Option(min=1, help="For each simulator and condition; a tenth as many in SITL.")] = 40,
    px4: Px4Build = None,
    workers: Workers = None,
    address: Address = None,
    worker_file: WorkerFile = None,
    metrics_port: MetricsPort = None,
    metrics_host: MetricsHost = LOOPBACK,
    pushgateway: Pushgateway = None,
) -> None:
    """Find how much margin a policy has on your aircraft: through each simulator, and in ever worse conditions."""
    from nprim_orchestrator.api.arguments import FINAL_METRICS, cluster_of, job_metrics
    from nprim_orchestrator.campaigns.transfer import transfer

    recorded = job_metrics("transfer", out / FINAL_METRICS, metrics_port, metrics_host, pushgateway)
    with recorded as metrics, cluster_of(address, workers, worker_file) as cluster:
        transfer(policy, aircraft, scenario, episodes, px4, out, cluster, metrics, vehicle)


@app.command()
def download(
    remote: Annotated[str, Argument(metavar="DIR", help="The --out of a job that ran on the cluster's head.")],
    address: Annotated[str, Option(metavar="ray://HOST:PORT", help="The cluster.")],
    out: Annotated[Path, Option(metavar="DIR", help="A new folder, here.")],
) -> None:
    """Bring back the results of a job from `ray job submit`."""
    from nprim_orchestrator.api.arguments import cluster_of
    from nprim_orchestrator.stores.folder import require_new

    require_new(out)
    with cluster_of(address, None, None) as cluster:
        cluster.join()
        from nprim_orchestrator.cluster.download import download

        print(f"{out} holds its {download(remote, out):,} files.")
