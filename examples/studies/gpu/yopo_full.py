"""Trains YOPO at its authors' size, as the shipped `yopo-full` was: python examples/studies/gpu/yopo_full.py FILE.pt

As its authors do, it renders the images once and draws new states at each use. It keeps 10 GB on the GPU.
"""

from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import torch
import typer
from graphed_training import DEVICE, GraphedStep, provenance
from torch import Tensor, nn
from torch.nn import functional

from nprim_models.core.files import write_whole
from nprim_models.policies.exporting import cpu_copy
from nprim_models.training.task import Scene
from nprim_models.training.yopo import DEFAULTS, Views, YopoSettings, YopoTask, draw_states, draw_views
from nprim_sim_workers.jobs.tasks import Tasks, training_scene

RESNET_18 = {"width": 64, "blocks": 2, "bfloat16": True}
SCHEDULE = {"learning_rate": 1e-3, "batch": 128, "epoch_samples": 100_096, "patience": 50}
AUTHORS_COST = {"safety_weight": 1e-2, "goal_weight": 2e-4, "danger_m": 1.2, "decay_m": 0.6}
MAPS = 128
VALIDATION_MAPS = 4  # of those
VALIDATION_BATCHES = 8  # in each of them
IMAGES_PER_MAP = 4000
_LEVELS = 255  # of a depth image, so a byte holds a pixel exactly
_TASKS = {"tasks": Tasks().model_dump(mode="json")}  # the maps are those of `nprim collect`
_scene_of = partial(training_scene, _TASKS)


def render(seed: int, count: int) -> tuple[Scene, Views]:
    """A training map, and `count` views of it with one byte to a pixel."""
    scene = _scene_of(seed)
    views = draw_views(scene, count, np.random.default_rng(seed))
    return scene, views._replace(images=np.rint(_LEVELS * views.images).astype(np.uint8))


@dataclass
class RenderedMap:
    """One map's images and distance field, held on the GPU."""

    scene: Scene
    views: Views

    def __post_init__(self) -> None:
        self._images = torch.from_numpy(self.views.images).to(DEVICE)
        arrays = self.views.R_WS, self.views.p_WS, self.scene.corners_W, self.scene.distances_m
        self._R_WS, self._p_WS, *self._field = (torch.from_numpy(array).to(DEVICE, torch.float32) for array in arrays)

    def batch(self, settings: YopoSettings, rng: np.random.Generator) -> list[Tensor]:
        """Random images with new states, as `YopoTask.loss` takes them."""
        chosen = rng.choice(len(self._images), settings.batch, replace=False)
        drawn = draw_states(self.views.R_WS[chosen], self.views.R_WL[chosen], settings.states_per_image, rng)
        rows, states = (torch.from_numpy(array).to(DEVICE, non_blocking=True) for array in (chosen, drawn))
        return [self._images[rows] / _LEVELS, states, self._R_WS[rows], self._p_WS[rows], *self._field]


class HalfPrecisionConv2d(nn.Module):
    """A convolution with no bias, which stores its weights in half precision and computes in single precision."""

    def __init__(self, layer: nn.Conv2d) -> None:
        super().__init__()
        self.weight = nn.Parameter(layer.weight.detach().half())
        self.stride, self.padding = layer.stride, layer.padding

    def forward(self, features: Tensor) -> Tensor:
        return functional.conv2d(features, self.weight.float(), None, self.stride, self.padding)


def halved(network: nn.Module) -> nn.Module:
    """A copy on the CPU whose file is half the size."""
    copy = cpu_copy(network)
    for name, layer in list(copy.named_modules()):
        if isinstance(layer, nn.Conv2d):
            copy.set_submodule(name, HalfPrecisionConv2d(layer))
    return copy


def train(settings: YopoSettings, training: Sequence[RenderedMap], validation: Sequence[RenderedMap]) -> bytes:
    """The policy file of the epoch with the lowest loss in the validation maps."""
    torch.manual_seed(settings.seed)
    rng, task = np.random.default_rng(settings.seed), YopoTask(settings, _scene_of, dataset_samples=1)
    network, steps = task.network.to(DEVICE), settings.epoch_samples // settings.batch
    step = GraphedStep(network, task.loss, training[0].batch(settings, rng), settings)
    validation_rng = np.random.default_rng(1)
    held_out = [one.batch(settings, validation_rng) for one in list(validation) * VALIDATION_BATCHES]
    losses: list[float] = []
    for epoch in range(settings.epochs):
        step.begin_epoch(epoch)
        network.train()
        for _ in range(steps):
            step(training[rng.integers(len(training))].batch(settings, rng))
        network.eval()
        with torch.no_grad():
            losses.append(torch.stack([task.loss(*batch) for batch in held_out]).mean().item())
        if losses[-1] == min(losses):
            best = halved(network)
        print(f"epoch {epoch + 1}: validation loss {losses[-1]:.4f}", flush=True)
    maps = {"maps": len(training) + len(validation), "validation_maps": len(validation)}
    dataset = maps | {"images_per_map": len(training[0].views.images)} | _TASKS
    return task.export(best, {}, provenance(settings, dataset, losses, steps * settings.batch))


def main(out: Path, epochs: int = 50, authors_cost: bool = False) -> None:
    torch.backends.cudnn.benchmark = True
    changes = RESNET_18 | SCHEDULE | {"epochs": epochs} | (AUTHORS_COST if authors_cost else {})
    settings = YopoSettings(**DEFAULTS.model_dump() | changes)
    out.parent.mkdir(parents=True, exist_ok=True)
    with ProcessPoolExecutor(mp_context=torch.multiprocessing.get_context("spawn")) as pool:
        maps = [RenderedMap(*one) for one in pool.map(partial(render, count=IMAGES_PER_MAP), range(MAPS))]
    write_whole(out, train(settings, maps[VALIDATION_MAPS:], maps[:VALIDATION_MAPS]))


if __name__ == "__main__":
    typer.run(main)
