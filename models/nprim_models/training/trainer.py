"""The training loop. It saves a checkpoint after every block of shards, and a resumed run equals an unbroken one."""

import io
import math
import os
import pickle
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from nprim_models.core.files import write_whole
from nprim_models.core.geometry import Array
from nprim_models.core.settings import differences
from nprim_models.errors import InputError, NprimError
from nprim_models.policies.exporting import cpu_copy
from nprim_models.training.batches import blocks, load, split_episodes
from nprim_models.training.dataset import DatasetIndex
from nprim_models.training.task import SceneFactory, TrainingData, TrainingSettings

# The keys of the independent random streams that one seed gives.
_BLOCK_ORDER, _TRAINING, _VALIDATION, _TORCH = range(4)


@dataclass
class Progress:
    """How far training has come."""

    epoch: int = 0
    block: int = 0
    samples_seen: int = 0
    validation_losses: list[float] = field(default_factory=list)

    @property
    def best_epoch(self) -> int:
        """The epoch with the lowest validation loss, counted from 1."""
        return int(np.argmin(self.validation_losses)) + 1


@dataclass(frozen=True)
class Step:
    """One step of the optimiser, for the progress bar and the metrics."""

    samples: int
    loss: float
    learning_rate: float
    epochs_done: float


def learning_rate(settings: TrainingSettings, epoch: int) -> float:
    """Cosine annealing. Like torch's CosineAnnealingLR, it climbs again after its half period."""
    lowest = settings.final_rate_share * settings.learning_rate
    phase = math.pi * epoch / (settings.anneal_share * settings.epochs)
    return lowest + (settings.learning_rate - lowest) * (1 + math.cos(phase)) / 2


class Trainer:
    """Trains one network on the datasets of an index. It resumes from `checkpoint` if that file exists."""

    def __init__(
        self, dataset: DatasetIndex, settings: TrainingSettings, checkpoint: Path, scene_of: SceneFactory
    ) -> None:
        self.device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        self.progress = Progress()
        self._dataset, self._settings, self._checkpoint = dataset, settings, checkpoint
        self._training_episodes, self._validation_episodes = split_episodes(
            dataset, settings.validation_share, settings.seed
        )
        torch.manual_seed(settings.seed)
        self._task = settings.build_task(TrainingData(dataset.config, dataset.samples, scene_of, dataset.is_taught))
        self._network = self._task.network.to(self.device)
        self._best = cpu_copy(self._network)
        self._optimiser = torch.optim.AdamW(self._network.parameters(), weight_decay=settings.weight_decay, fused=True)
        if checkpoint.exists():
            self._restore()

    @property
    def inputs(self) -> dict[str, Any]:
        """Everything that decides the result."""
        parts = [{"samples": part.samples, "shards": len(part.shards), **part.config} for part in self._dataset.parts]
        return {"recipe": self._settings.record(), "dataset": parts if self._dataset.joined else parts[0]}

    @property
    def finished(self) -> bool:
        """Whether the last epoch is done, or the validation loss has stopped improving."""
        epoch, settings = self.progress.epoch, self._settings
        return epoch >= settings.epochs or (epoch > 0 and epoch - self.progress.best_epoch >= settings.patience)

    def run_epoch(self) -> Iterator[Step]:
        """Train to the end of the present epoch, then validate."""
        progress, settings = self.progress, self._settings
        rate = learning_rate(settings, progress.epoch)
        self._optimiser.param_groups[0]["lr"] = rate
        epoch_blocks = blocks(self._dataset, self._rng(_BLOCK_ORDER, progress.epoch), settings.uses_teacher)
        for block in epoch_blocks[progress.block :]:
            rng = self._seeded(_TRAINING, progress.epoch, progress.block)
            for loss, size in self._losses(block, self._training_episodes, rng, training=True):
                self._optimiser.zero_grad()
                loss.backward()
                self._optimiser.step()
                progress.samples_seen += size
                yield Step(size, loss.item(), rate, progress.epoch + progress.block / len(epoch_blocks))
            progress.block += 1
            self._save()

        progress.validation_losses.append(self._validate())
        progress.epoch, progress.block = progress.epoch + 1, 0
        if progress.best_epoch == progress.epoch:
            self._best.load_state_dict(self._network.state_dict())
        self._save()

    def export(self) -> bytes:
        """The policy of the best epoch so far."""
        provenance = self.inputs | {
            "finished": self.finished,
            "best_epoch": self.progress.best_epoch,
            "validation_losses": self.progress.validation_losses,
            "samples_seen": self.progress.samples_seen,
            "versions": {name: version(name) for name in ("neural-primitive", "torch")},
        }
        if self._dataset.joined:  # not among the inputs, so that a moved dataset still resumes
            folders = [part.folder.resolve() for part in self._dataset.joined]
            provenance["dataset_folders"] = [str(folder.relative_to(os.path.commonpath(folders))) for folder in folders]
        return self._task.export(cpu_copy(self._best), self._dataset.config, provenance)

    def _rng(self, *key: int) -> np.random.Generator:
        return np.random.default_rng(np.random.SeedSequence(self._settings.seed, spawn_key=key))

    def _seeded(self, *key: int) -> np.random.Generator:
        """As `_rng`, and it also seeds torch, so that dropout draws the same after a resume."""
        torch.manual_seed(int(self._rng(_TORCH, *key).integers(2**63)))
        return self._rng(*key)

    def _losses(
        self, block: Sequence[Path], episodes: Array, rng: np.random.Generator, training: bool
    ) -> Iterator[tuple[Tensor, int]]:
        """Each batch's loss and size."""
        self._network.train(training)
        for batch in self._task.batches(load(block, episodes, self._settings.uses_teacher), rng, training):
            yield self._task.loss(*(torch.from_numpy(part).to(self.device) for part in batch)), len(batch[0])

    @torch.no_grad()
    def _validate(self) -> float:
        rng = self._seeded(_VALIDATION)  # the same every epoch, so that losses compare
        total, samples = 0.0, 0
        for block in blocks(self._dataset, rng, self._settings.uses_teacher):
            for loss, size in self._losses(block, self._validation_episodes, rng, training=False):
                total += loss.item() * size
                samples += size
        if not math.isfinite(total):
            raise NprimError("training diverged: the validation loss is not finite; lower learning_rate")
        return total / samples

    def _save(self) -> None:
        buffer = io.BytesIO()
        parts = {name: part.state_dict() for name, part in self._stateful_parts().items()}
        torch.save({"inputs": self.inputs, "position": asdict(self.progress), **parts}, buffer)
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
        self.progress = Progress(**saved["position"])
        try:
            for name, part in self._stateful_parts().items():
                part.load_state_dict(saved[name])
        except (RuntimeError, ValueError):
            raise InputError(f"{self._checkpoint} is of a network with other layers; {advice}") from None

    def _stateful_parts(self) -> dict[str, Any]:
        return {"network": self._network, "best": self._best, "optimiser": self._optimiser}
