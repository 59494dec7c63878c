"""`nprim pipeline`: collect, train and bench from one file. Each step resumes, so what is done is skipped."""

import json
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

from pydantic import Field

from nprim_dashboards.catalogue import Metrics
from nprim_models.core.config_files import changed, read_toml
from nprim_models.core.files import write_whole
from nprim_models.core.settings import Settings, differences, parse
from nprim_models.errors import InputError
from nprim_models.training.recipes import default_settings
from nprim_models.training.task import TrainingData
from nprim_orchestrator.campaigns.bench import bench, describe
from nprim_orchestrator.campaigns.campaign import variants_of
from nprim_orchestrator.campaigns.collect import collect
from nprim_orchestrator.campaigns.presets import with_preset
from nprim_orchestrator.campaigns.train import train
from nprim_orchestrator.campaigns.trials import Folders, Resolved, resolve
from nprim_orchestrator.cluster.instance import Cluster
from nprim_orchestrator.stores.folder import claim_folder
from nprim_sim_workers.jobs.benchmark import Benchmarker
from nprim_sim_workers.jobs.collection import Collection
from nprim_sim_workers.jobs.tasks import training_scene

TRAINED = "trained"  # the new policy's name among the planners


class _Pipeline(Settings):
    samples: int = Field(ge=1)
    recipe: str = "neural-primitive"
    collect: dict[str, Any] = Field(default_factory=dict)
    train: dict[str, Any] = Field(default_factory=dict)
    bench: dict[str, Any] = Field(default_factory=dict)


def pipeline(file: Path, out: Path, dry_run: bool, cluster: Cluster, metrics: Metrics) -> None:
    steps = parse(_Pipeline, read_toml(file), str(file))
    settings = changed(default_settings(steps.recipe, file.parent), steps.train, f"{file}, [train]")
    collection = changed(Collection(), with_preset(steps.collect), f"{file}, [collect]")
    variants = variants_of({"planners": [TRAINED]} | with_preset(steps.bench), f"{file}, [bench]", {})

    def campaign_with(policy: Path) -> Resolved:
        return resolve(variants, Folders(file.parent, file.parent, file.parent, {TRAINED: policy}))

    # The benchmark is checked with the untrained network, so that a mistake in either shows before any work is done.
    record = collection.model_dump(mode="json")
    task = settings.build_task(TrainingData(record, steps.samples, partial(training_scene, record)))
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "untrained.pt").write_bytes(task.export(task.network, record, {}))
        checked = campaign_with(Path(folder, "untrained.pt"))
    if dry_run:
        collection.require_flyable()
        print(f"{steps.samples:,} samples, and up to {settings.epochs} epochs of {steps.recipe}.")
        describe(checked, None)
        return
    cluster.require_fit(Benchmarker(checked.trials, {}))
    with claim_folder(out):
        _require_same_steps(steps, out)
        collect(collection, steps.samples, out / "dataset", cluster, metrics)
        train(out / "dataset", steps.recipe, settings, out / "policy.pt", 1, metrics)
        bench(campaign_with(out / "policy.pt"), out / "bench", cluster, metrics)


def _require_same_steps(steps: _Pipeline, out: Path) -> None:
    """A later step would refuse what a changed earlier one makes, but only after all of its work."""
    record, wanted = out / "pipeline.json", steps.model_dump(mode="json", exclude={"bench"})
    if (out / "bench").exists() and not (out / "policy.pt").exists():
        raise InputError(f"{out / 'bench'} is of a policy that is gone; delete it too, or choose another --out")
    if (
        any(out.glob("policy.pt*"))
        and record.exists()
        and (changes := differences(json.loads(record.read_bytes()), wanted))
    ):
        raise InputError(f"{out} was trained otherwise ({changes[0]}); choose another --out")
    write_whole(record, json.dumps(wanted).encode())
