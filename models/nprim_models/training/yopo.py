"""YOPO learns with no expert: each of its trajectories follows the gradient of a cost in the true map.

Of a dataset it uses only the maps. Views and states are drawn afresh for every batch.
"""

import math
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from nprim_models.baselines.yopo.inputs import REACH_M, SENSOR, image_of, state_of
from nprim_models.baselines.yopo.network import YopoNet
from nprim_models.core.geometry import Array, matrix_of
from nprim_models.planners.fence import Fence
from nprim_models.scan import Sensor
from nprim_models.training.batches import Samples
from nprim_models.training.recipes import YopoRecipe
from nprim_models.trajectory import Piecewise

_SPEED_MPS, _GOAL_M, _STEPS = 6.0, 10.0, 30  # the cost's weights suit this speed, and the network then serves any
_DURATION_S = REACH_M / _SPEED_MPS
_ROOM_M, _TILT_RAD, _MAPS_AT_ONCE, _SCORE_UNIT = 0.5, 0.1, 8, 0.02


class Scene(Protocol):
    """A training map."""

    fence: Fence
    corners_W: Array  # (2, 3): the centres of the first and the last cell of the distances
    distances_m: Array  # (x, y, z), signed, to the nearest surface or wall of the fence

    def viewpoint(self, room_m: float, rng: np.random.Generator) -> Array: ...

    def ranges_m(self, sensor: Sensor, R_WS: Array, p_WS: Array) -> Array: ...


Scenery = Callable[[int], Scene]  # from a world's seed


class YopoTask:
    def __init__(self, recipe: YopoRecipe, scenery: Scenery, dataset_samples: int) -> None:
        self.network = YopoNet(recipe.width, recipe.blocks)
        self._recipe, self._dataset_samples = recipe, dataset_samples
        self._scenery = lru_cache(2 * _MAPS_AT_ONCE)(scenery)  # the maps for validation come round again
        self._places, self._jerk = (torch.from_numpy(matrix).float() for matrix in _quintic_matrices())

    def batches(self, samples: Samples, rng: np.random.Generator, training: bool) -> Iterator[tuple[Array, ...]]:
        recipe, seeds = self._recipe, np.unique(samples.world_seed)
        images = recipe.epoch_samples * len(samples.world_seed) / self._dataset_samples
        scenes = [self._scenery(int(seed)) for seed in rng.permutation(seeds)[:_MAPS_AT_ONCE]]
        for batch in range(math.ceil(images / recipe.batch) if scenes else 0):
            scene = scenes[batch % len(scenes)]
            places = np.array([scene.viewpoint(_ROOM_M, rng) for _ in range(recipe.batch)])
            rotations, level = _attitudes(recipe.batch, rng)
            views = [
                image_of(SENSOR, scene.ranges_m(SENSOR, R_WS, p_WS), R_WS, p_WS, scene.fence)
                for R_WS, p_WS in zip(rotations, places, strict=True)
            ]
            velocity, acceleration, goal = _motions((recipe.batch, recipe.states_per_image), rng)
            states = state_of(velocity, acceleration, goal @ level.swapaxes(1, 2) @ rotations, _SPEED_MPS)
            parts = (views, states, rotations, places, scene.corners_W, scene.distances_m)
            yield tuple(np.asarray(part, np.float32) for part in parts)

    def loss(self, *batch: Tensor) -> Tensor:
        images, states, *surroundings = batch
        network = self.network.train(torch.is_grad_enabled())
        with torch.autocast(images.device.type, torch.bfloat16, enabled=self._recipe.bfloat16):
            offsets = network.offsets(images, states)
        outputs = network.decode(offsets.float())
        costs = self.costs(states, outputs[..., :9], *surroundings) / _SCORE_UNIT
        return costs.mean() + self._recipe.score_weight * functional.smooth_l1_loss(outputs[..., 9], costs.detach())

    def costs(self, states: Tensor, ends: Tensor, R_WS: Tensor, p_WS: Tensor, corners: Tensor, field: Tensor) -> Tensor:
        """(b, s, 15). With time in durations and length in reaches, the network's units are the quintic's own."""
        recipe = self._recipe
        starts = states[:, :, None, :6].expand(-1, -1, ends.shape[2], -1)
        boundary = REACH_M * torch.cat([starts, ends], dim=-1).unflatten(-1, (5, 3))
        jerk = (boundary * (self._jerk.to(ends.device) @ boundary)).sum((-1, -2)) / _DURATION_S**5
        off_goal = (boundary[..., 2, :] - _GOAL_M * states[:, :, None, 6:]).square().sum(-1)
        path_S = self._places.to(ends.device) @ boundary
        path_W = path_S.flatten(1, 3) @ R_WS.transpose(1, 2) + p_WS[:, None]
        cells = 2 * (path_W - corners[0]) / (corners[1] - corners[0]) - 1
        distance_m = functional.grid_sample(
            field[None, None], cells.flip(-1)[None, None], padding_mode="border", align_corners=True
        ).reshape(path_S.shape[:-1])
        exponent = (recipe.danger_m - distance_m) / recipe.decay_m
        # Inside a solid the cost grows no faster than at its surface, which bounds the gradient.
        steepest = recipe.danger_m / recipe.decay_m
        danger = exponent.clamp(max=steepest).exp() * (1 + (exponent - steepest).clamp(min=0))
        safety = _DURATION_S * danger.mean(-1)
        return recipe.jerk_weight * jerk + recipe.safety_weight * safety + recipe.goal_weight * off_goal

    def metadata_entries(self, collection: dict[str, Any]) -> dict[str, Any]:
        return {"recipe": "yopo", "points": None, "sensor": SENSOR, "mounts": ()}

    def example(self) -> tuple[Array, Array]:
        image = np.ones((1, SENSOR.rows, SENSOR.columns), np.float32)
        image[..., 70:85] = 0.25  # a trunk
        return image, np.array([[[1, 0, 0, 0, 0, 0, 1, 0, 0]]], np.float32)


def _quintic_matrices() -> tuple[Array, Array]:
    """From the five free boundary values of a quintic that takes unit time: to its places, and its squared jerk."""
    boundaries = np.eye(6)[1:].reshape(5, 2, 3, 1).repeat(3, axis=-1)
    curves = [Piecewise.through(states, np.array([0.0, 1.0])) for states in boundaries]
    places = np.array([curve.positions(np.arange(1, _STEPS + 1) / _STEPS)[:, 0] for curve in curves]).T
    nodes, weights = np.polynomial.legendre.leggauss(3)
    jerks = np.array([[curve.sample((node + 1) / 2)[3, 0] for node in nodes] for curve in curves])
    return np.ascontiguousarray(places), jerks * weights / 2 @ jerks.T


def _attitudes(count: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """R_WS with any yaw and a little roll and pitch, and the same with its yaw alone."""
    halves, zeros = rng.uniform(0, np.pi, count), np.zeros(count)
    level = np.array([*map(matrix_of, np.column_stack([np.cos(halves), zeros, zeros, np.sin(halves)]))])
    tilts = np.column_stack([zeros + 1, rng.normal(0, _TILT_RAD / 2, (count, 2)), zeros])
    return level @ np.array([*map(matrix_of, tilts / np.linalg.norm(tilts, axis=1, keepdims=True))]), level


def _motions(shape: tuple[int, int], rng: np.random.Generator) -> tuple[Array, Array, Array]:
    """The authors' distributions of velocity and acceleration in the camera, and of the goal in the level frame."""
    half = _SPEED_MPS / 2
    forward = _SPEED_MPS + 0.2 - rng.lognormal(math.log(_SPEED_MPS - 1.5 * half), math.log(1.5 * half) / 2, shape)
    velocity = half * np.sqrt([0, 0.45, 0.1]) * rng.standard_normal((*shape, 3))
    velocity[..., 0] = np.maximum(forward, 0.0)
    acceleration = half**2 * np.sqrt([0.0278, 0.05, 0.0278]) * rng.standard_normal((*shape, 3))
    return velocity, acceleration, rng.normal((2, 0, 0), 1, (*shape, 3))
