"""What the GPU studies share: a training step that is replayed as one CUDA graph, and a policy's provenance.

These networks are small, so a GPU would spend most of a plain step waiting for Python to launch its kernels.
Without a GPU the same step runs eagerly, which is slow, but lets the tests cover it.
"""

from collections.abc import Callable
from importlib.metadata import version
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from nprim_models.training.task import TrainingSettings
from nprim_models.training.trainer import learning_rate

HAS_GPU = torch.cuda.is_available()
DEVICE = torch.device("cuda" if HAS_GPU else "cpu")
_WARM_UP_STEPS = 3  # on the first batch, before the capture, as PyTorch's manual advises


class GraphedStep:
    """One step of AdamW on `loss(*batch)`. Every batch must have the shapes of `first_batch`."""

    def __init__(
        self, network: nn.Module, loss: Callable[..., Tensor], first_batch: list[Tensor], settings: TrainingSettings
    ) -> None:
        self._loss, self._settings = loss, settings
        self._batch = [part.clone() for part in first_batch]  # a graph always reads the same memory
        self._rate = torch.tensor(settings.learning_rate, device=DEVICE)
        self._optimiser = torch.optim.AdamW(
            network.parameters(), self._rate, weight_decay=settings.weight_decay, fused=True, capturable=HAS_GPU
        )
        self._run = self._capture() if HAS_GPU else self._step

    def begin_epoch(self, epoch: int) -> None:
        """Set the learning rate for this epoch, counted from 0."""
        self._rate.fill_(learning_rate(self._settings, epoch))

    def __call__(self, batch: list[Tensor]) -> None:
        for own, part in zip(self._batch, batch, strict=True):
            own.copy_(part)
        self._run()

    def _step(self) -> None:
        self._optimiser.zero_grad()
        self._loss(*self._batch).backward()
        self._optimiser.step()

    def _capture(self) -> Callable[[], None]:
        torch.cuda.synchronize()
        with torch.cuda.stream(torch.cuda.Stream()):
            for _ in range(_WARM_UP_STEPS):
                self._step()
        torch.cuda.synchronize()
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            self._step()
        return graph.replay


def provenance(
    settings: TrainingSettings, dataset: dict[str, Any], validation_losses: list[float], epoch_samples: int
) -> dict[str, Any]:
    """How a policy was trained, under the keys that `nprim train` uses, and on what hardware."""
    return {
        "recipe": settings.record(),
        "dataset": dataset,
        "finished": len(validation_losses) == settings.epochs,
        "best_epoch": int(np.argmin(validation_losses)) + 1,
        "validation_losses": validation_losses,
        "samples_seen": len(validation_losses) * epoch_samples,
        "versions": {name: version(name) for name in ("neural-primitive", "torch")},
        "hardware": torch.cuda.get_device_name() if HAS_GPU else "CPU",
    }
