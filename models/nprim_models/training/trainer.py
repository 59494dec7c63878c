"""Training. A checkpoint follows every block of shards, and a resumed run equals an unbroken one."""

import copy
import io
import math
import pickle
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor

from nprim_models.core.files import write_whole
from nprim_models.core.geometry import Array
from nprim_models.core.settings import differences
from nprim_models.errors import InputError, NprimError
from nprim_models.policies.metadata import PolicyMetadata
from nprim_models.policies.policy import export
from nprim_models.training.batches import Samples, blocks, load, split_episodes
from nprim_models.training.clearance_field import ClearanceFieldTask
from nprim_models.training.dataset import DatasetIndex
from nprim_models.training.npe2enet import Npe2eNetTask
from nprim_models.training.recipes import FieldRecipe, Npe2eRecipe, Recipe, YopoRecipe
from nprim_models.training.yopo import Scenery, YopoTask


class TrainingTask(Protocol):
    """What is particular to one kind of network."""

    @property
    def network(self) -> torch.nn.Module: ...

    def batches(self, samples: Samples, rng: np.random.Generator, training: bool) -> Iterator[tuple[Array, ...]]: ...

    def loss(self, *batch: Tensor) -> Tensor: ...

    def metadata_entries(self, collection: dict[str, Any]) -> dict[str, Any]:
        """How the policy is to be flown, given how its dataset was collected."""

    def example(self) -> tuple[Array, Array]:
        """Points and a state, for the exported policy's self-test."""


def _task(recipe: Recipe, dataset: DatasetIndex, scenery: Scenery) -> TrainingTask:
    if isinstance(recipe, YopoRecipe):
        return YopoTask(recipe, scenery, dataset.samples)
    if isinstance(recipe, Npe2eRecipe):
        return Npe2eNetTask(recipe)
    assert isinstance(recipe, FieldRecipe)
    return ClearanceFieldTask(recipe, dataset.samples)


@dataclass
class Position:
    """How far training has come."""

    epoch: int = 0
    block: int = 0
    samples_seen: int = 0
    validation_losses: list[float] = field(default_factory=list)

    @property
    def best_epoch(self) -> int:
        """Counted from 1."""
        return int(np.argmin(self.validation_losses)) + 1


@dataclass(frozen=True)
class Step:
    samples: int
    loss: float
    learning_rate: float
    epochs_done: float


def learning_rate(recipe: Recipe, epoch: int) -> float:
    """Cosine annealing. Like torch's CosineAnnealingLR, it climbs again after its half period."""
    lowest = recipe.final_rate_share * recipe.learning_rate
    phase = math.pi * epoch / (recipe.anneal_share * recipe.epochs)
    return lowest + (recipe.learning_rate - lowest) * (1 + math.cos(phase)) / 2


class Trainer:
    def __init__(self, dataset: DatasetIndex, recipe: Recipe, checkpoint: Path, scenery: Scenery) -> None:
        self.device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        self.position = Position()
        self._dataset, self._recipe, self._checkpoint = dataset, recipe, checkpoint
        self._training_episodes, self._validation_episodes = split_episodes(dataset, recipe)
        torch.manual_seed(recipe.seed)
        self._task = _task(recipe, dataset, scenery)
        self._network = self._task.network.to(self.device)
        self._best = copy.deepcopy(self._network).cpu()
        self._optimiser = torch.optim.AdamW(self._network.parameters(), weight_decay=recipe.weight_decay, fused=True)
        if checkpoint.exists():
            self._restore()

    @property
    def inputs(self) -> dict[str, Any]:
        """Everything that decides the result."""
        dataset = {"samples": self._dataset.samples, "shards": len(self._dataset.shards), **self._dataset.config}
        return {"recipe": self._recipe.model_dump(mode="json"), "dataset": dataset}

    @property
    def finished(self) -> bool:
        epoch = self.position.epoch
        return epoch >= self._recipe.epochs or (epoch > 0 and epoch - self.position.best_epoch >= self._recipe.patience)

    def run_epoch(self) -> Iterator[Step]:
        """Train to the end of the present epoch, then validate."""
        position, recipe = self.position, self._recipe
        rate = learning_rate(recipe, position.epoch)
        self._optimiser.param_groups[0]["lr"] = rate
        epoch_blocks = blocks(self._dataset, self._rng(0, position.epoch))
        for block in epoch_blocks[position.block :]:
            rng = self._rng(1, position.epoch, position.block)
            for loss, size in self._losses(block, self._training_episodes, rng, training=True):
                self._optimiser.zero_grad()
                loss.backward()
                self._optimiser.step()
                position.samples_seen += size
                yield Step(size, loss.item(), rate, position.epoch + position.block / len(epoch_blocks))
            position.block += 1
            self._save()

        position.validation_losses.append(self._validate())
        position.epoch, position.block = position.epoch + 1, 0
        if position.best_epoch == position.epoch:
            self._best.load_state_dict(self._network.state_dict())
        self._save()

    def export(self) -> bytes:
        """The policy of the best epoch so far."""
        provenance = self.inputs | {
            "finished": self.finished,
            "best_epoch": self.position.best_epoch,
            "validation_losses": self.position.validation_losses,
            "samples_seen": self.position.samples_seen,
            "versions": {name: version(name) for name in ("neural-primitive", "torch")},
        }
        metadata = PolicyMetadata(**self._task.metadata_entries(self._dataset.config), provenance=provenance)
        return export(copy.deepcopy(self._best), metadata, *self._task.example())

    def _rng(self, *key: int) -> np.random.Generator:
        return np.random.default_rng(np.random.SeedSequence(self._recipe.seed, spawn_key=key))

    def _losses(
        self, block: Sequence[Path], episodes: Array, rng: np.random.Generator, training: bool
    ) -> Iterator[tuple[Tensor, int]]:
        """Each batch's loss and size."""
        for batch in self._task.batches(load(block, episodes), rng, training):
            yield self._task.loss(*(torch.from_numpy(part).to(self.device) for part in batch)), len(batch[0])

    @torch.no_grad()
    def _validate(self) -> float:
        rng = self._rng(2)  # the same every epoch, so that losses compare
        total, samples = 0.0, 0
        for block in blocks(self._dataset, rng):
            for loss, size in self._losses(block, self._validation_episodes, rng, training=False):
                total += loss.item() * size
                samples += size
        if not math.isfinite(total):
            raise NprimError("training diverged: the validation loss is not finite; lower learning_rate")
        return total / samples

    def _save(self) -> None:
        buffer = io.BytesIO()
        parts = {name: part.state_dict() for name, part in self._stateful_parts().items()}
        torch.save({"inputs": self.inputs, "position": asdict(self.position), **parts}, buffer)
        write_whole(self._checkpoint, buffer.getvalue())

    def _restore(self) -> None:
        advice = "delete it to start again, or choose another --out"
        try:
            saved = torch.load(self._checkpoint, map_location="cpu", weights_only=True)
            inputs = saved["inputs"]
        except (RuntimeError, OSError, EOFError, KeyError, pickle.UnpicklingError):
            raise InputError(f"{self._checkpoint} is not a readable checkpoint; {advice}") from None
        if changes := differences(inputs, self.inputs):
            raise InputError(f"{self._checkpoint} is from another run ({changes[0]}); {advice}")
        self.position = Position(**saved["position"])
        for name, part in self._stateful_parts().items():
            part.load_state_dict(saved[name])

    def _stateful_parts(self) -> dict[str, Any]:
        return {"network": self._network, "best": self._best, "optimiser": self._optimiser}
