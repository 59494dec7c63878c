"""`nprim pipeline`: rounds of collecting and training, and then a benchmark, from one file. Each step resumes."""

import json
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

from pydantic import Field, model_validator

from nprim_dashboards.catalogue import Metrics
from nprim_models.core.config_files import changed, read_toml
from nprim_models.core.files import write_whole
from nprim_models.core.settings import Settings, differences, parse
from nprim_models.errors import InputError
from nprim_models.training.dataset import is_taught
from nprim_models.training.recipes import default_settings
from nprim_models.training.task import TrainingData, TrainingSettings
from nprim_orchestrator.campaigns.bench import bench, describe
from nprim_orchestrator.campaigns.campaign import variants_of
from nprim_orchestrator.campaigns.collect import collect, require_sensor_fits
from nprim_orchestrator.campaigns.collection_settings import PolicyPilot, collection_from
from nprim_orchestrator.campaigns.presets import with_preset
from nprim_orchestrator.campaigns.train import train
from nprim_orchestrator.campaigns.trials import Folders, Resolved, resolve
from nprim_orchestrator.cluster.instance import Cluster
from nprim_orchestrator.stores.folder import claim_folder
from nprim_sim_workers.jobs.benchmark import Benchmarker
from nprim_sim_workers.jobs.collection import Collection
from nprim_sim_workers.jobs.tasks import training_scene

TRAINED = "trained"  # the new policy's name among the planners
_POLICY = "policy.pt"
_MAX_ROUNDS = 100  # DAgger gains little after a few, so more is likely a mistake


class _Round(Settings):
    samples: int = Field(ge=1)  # to collect in this round
    epochs: int | None = Field(None, ge=1)  # in place of those of `train`


class _Pipeline(Settings):
    samples: int | None = Field(None, ge=1)  # of the only round
    rounds: tuple[_Round, ...] = Field((), max_length=_MAX_ROUNDS, exclude_if=lambda rounds: not rounds)
    recipe: str = "neural-primitive"
    collect: dict[str, Any] = Field(default_factory=dict)
    train: dict[str, Any] = Field(default_factory=dict)
    bench: dict[str, Any] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _has_a_size(self) -> "_Pipeline":
        if self.samples and self.rounds:
            raise ValueError("each of the [[rounds]] has its own samples; remove the samples at the top")
        if not (self.samples or self.rounds):
            raise ValueError("samples is missing")
        return self

    @property
    def all_rounds(self) -> tuple[_Round, ...]:
        return (_Round(samples=self.samples),) if self.samples else self.rounds

    def folder_of(self, number: int, out: Path) -> Path:
        """Where a round keeps its dataset and its policy."""
        return out / f"round-{number}" if self.rounds else out


def pipeline(file: Path, out: Path, dry_run: bool, cluster: Cluster, metrics: Metrics) -> None:
    steps = parse(_Pipeline, read_toml(file), str(file))
    settings = changed(default_settings(steps.recipe, file.parent), steps.train, f"{file}, [train]")
    collection_in = partial(_collection, steps, settings, f"{file}, [collect]")
    first = collection_in(0, None)
    first.require_flyable()
    variants = variants_of({"planners": [TRAINED]} | with_preset(steps.bench), f"{file}, [bench]", {})

    def campaign_with(policy: Path) -> Resolved:
        return resolve(variants, Folders(file.parent, file.parent, file.parent, {TRAINED: policy}))

    # Later steps are checked with the untrained network, so that a mistake in any shows before any work is done.
    record, rounds = first.record(), steps.all_rounds
    data = TrainingData(record, rounds[0].samples, partial(training_scene, record), is_taught(record))
    task = settings.build_task(data)
    with tempfile.TemporaryDirectory() as folder:
        (untrained := Path(folder, "untrained.pt")).write_bytes(task.export(task.network, record, {}))
        checked = campaign_with(untrained)
        if len(rounds) > 1:
            pilot = PolicyPilot.read(untrained)
            require_sensor_fits(collection_in(len(rounds) - 1, pilot), pilot)
    if dry_run:
        for number, one in enumerate(rounds):
            epochs = one.epochs or settings.epochs
            flown = f"Round {number}, flown by the {'last policy' if number else first.pilot}: " if steps.rounds else ""
            print(f"{flown}{one.samples:,} samples, and up to {epochs} epochs of {steps.recipe}.")
        describe(checked, None)
        return
    cluster.require_fit(Benchmarker(checked.trials, {}))
    with claim_folder(out):
        _require_same_steps(steps, out)
        folders = [steps.folder_of(number, out) for number in range(len(rounds))]
        for number, (one, own) in enumerate(zip(rounds, folders, strict=True)):
            student = PolicyPilot.read(folders[number - 1] / _POLICY) if number else None
            metrics.pipeline_round.set(number)
            share = collect(collection_in(number, student), one.samples, own / "dataset", cluster, metrics, student)
            metrics.pipeline_success.labels(number).set(share)
            datasets = [earlier / "dataset" for earlier in folders[: number + 1]]
            train(datasets, steps.recipe, changed(settings, {"epochs": one.epochs}), own / _POLICY, 1, metrics)
        if steps.rounds:
            write_whole(out / _POLICY, (folders[-1] / _POLICY).read_bytes())
        bench(campaign_with(out / _POLICY), out / "bench", cluster, metrics)


def _collection(
    steps: _Pipeline, settings: TrainingSettings, source: str, number: int, policy: PolicyPilot | None
) -> Collection:
    """The collection of one round. `[collect]` names the first round's pilot and seed."""
    values = dict(steps.collect)
    asks_for_teacher = settings.uses_teacher or steps.rounds or {"mix", "teacher"} & values.keys()
    # A network that imitates the expert learns best from the expert's own flights.
    first = collection_from(values if asks_for_teacher else {"pilot": "expert"} | values, source)
    if not number:
        return first
    return collection_from(values | {"pilot": "policy", "seed": first.seed + number}, source, policy=policy)


def _require_same_steps(steps: _Pipeline, out: Path) -> None:
    """A later step would refuse what a changed earlier one makes, but only after all of its work."""
    record, wanted = out / "pipeline.json", steps.model_dump(mode="json", exclude={"bench"})
    if (out / "bench").exists() and not (out / _POLICY).exists():
        raise InputError(f"{out / 'bench'} is of a policy that is gone; delete it too, or choose another --out")
    is_trained, begun = any(out.glob(f"{_POLICY}*")), len({path.parent for path in out.glob(f"round-*/{_POLICY}*")})
    if record.exists() and (is_trained or begun):
        # Until there is a final policy, rounds whose training has not begun may be changed, added or removed.
        stored, asked = (
            one | {"rounds": dict(enumerate(one.get("rounds", [])[: None if is_trained else begun]))}
            for one in (json.loads(record.read_bytes()), wanted)
        )
        if changes := differences(stored, asked):
            raise InputError(f"{out} was trained otherwise ({changes[0]}); choose another --out")
    write_whole(record, json.dumps(wanted).encode())
