"""YOPO learns with no expert: each of its trajectories follows the gradient of a cost in the true map.

It uses only the maps of a dataset. Views and states are drawn afresh for every batch.
"""

import math
from collections.abc import Iterator, Mapping
from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np
import torch
from pydantic import Field
from torch import Tensor
from torch.nn import functional

from nprim_models.baselines.yopo.inputs import REACH_M, SENSOR, image_of, state_of
from nprim_models.baselines.yopo.network import YopoNet
from nprim_models.core.geometry import Array, matrix_of
from nprim_models.policies.metadata import PolicyMetadata
from nprim_models.policies.policy import export
from nprim_models.training.batches import Samples
from nprim_models.training.task import Scene, SceneFactory, TrainingData, TrainingSettings
from nprim_models.trajectory import Piecewise

_SPEED_MPS = 6.0  # the cost's weights suit this speed; the network's scaled inputs then serve any other
_GOAL_M = 10.0  # how far away the cost puts the goal
_STEPS = 30  # points along a trajectory at which the safety cost is sampled
_DURATION_S = REACH_M / _SPEED_MPS  # of a trajectory
_VIEWPOINT_CLEARANCE_M = 0.5  # no image is taken nearer than this to a surface
_TILT_RAD = 0.1  # the standard deviation of the camera's roll and pitch
_MAPS_AT_ONCE = 8  # used for each block of shards, which bounds the memory of their distance fields
_SCORE_UNIT = 0.02  # the cost that the network's score counts as 1


class YopoSettings(TrainingSettings):
    """YOPO's training settings. examples/yopo-authors.toml has its authors' network, cost and schedule."""

    width: int = Field(16, ge=16, le=64)  # of the first stage; with fewer channels, torch's CPU backward pass crashes
    blocks: int = Field(1, ge=1, le=2)  # in each stage
    epoch_samples: int = Field(40_000, ge=1)  # images
    states_per_image: int = Field(4, ge=1, le=64)
    bfloat16: bool = False  # quicker where the processor has it, and far slower elsewhere
    jerk_weight: float = Field(4e-5, ge=0)
    safety_weight: float = Field(1.6e-2, ge=0)
    goal_weight: float = Field(2.5e-4, ge=0)
    score_weight: float = Field(1.0, ge=0)
    danger_m: float = Field(0.6, gt=0)  # the distance at which a second of flight costs `safety_weight`
    decay_m: float = Field(0.25, gt=0)

    def build_task(self, data: TrainingData) -> "YopoTask":
        return YopoTask(self, data.scene_of, data.samples)


DEFAULTS = YopoSettings(
    learning_rate=2e-3, epochs=22, anneal_share=1.0, final_rate_share=0.02, validation_share=0.02, batch=32
)


class YopoTask:
    """The training task of YOPO."""

    def __init__(self, settings: YopoSettings, scene_of: SceneFactory, dataset_samples: int) -> None:
        self.network = YopoNet(settings.width, settings.blocks)
        self._settings, self._dataset_samples = settings, dataset_samples
        self._scene_of = lru_cache(2 * _MAPS_AT_ONCE)(scene_of)  # the maps for validation are used again

    def batches(self, samples: Samples, rng: np.random.Generator, training: bool) -> Iterator[tuple[Array, ...]]:
        """Depth images, states, the cameras' poses, and the distance field of the one map that they are in."""
        settings, seeds = self._settings, np.unique(samples.world_seed)
        images = settings.epoch_samples * len(samples.world_seed) / self._dataset_samples
        scenes = [self._scene_of(int(seed)) for seed in rng.permutation(seeds)[:_MAPS_AT_ONCE]]
        for batch in range(math.ceil(images / settings.batch) if scenes else 0):
            scene = scenes[batch % len(scenes)]
            views = draw_views(scene, settings.batch, rng)
            states = draw_states(views.R_WS, views.R_WL, settings.states_per_image, rng)
            parts = (views.images, states, views.R_WS, views.p_WS, scene.corners_W, scene.distances_m)
            yield tuple(np.asarray(part, np.float32) for part in parts)

    def loss(self, *batch: Tensor) -> Tensor:
        images, states, *surroundings = batch
        network = self.network
        with torch.autocast(images.device.type, torch.bfloat16, enabled=self._settings.bfloat16):
            offsets = network.offsets(images, states)
        outputs = network.decode(offsets.float())
        costs = self.costs(states, outputs[..., :9], *surroundings) / _SCORE_UNIT
        return costs.mean() + self._settings.score_weight * functional.smooth_l1_loss(outputs[..., 9], costs.detach())

    def costs(self, states: Tensor, ends: Tensor, R_WS: Tensor, p_WS: Tensor, corners: Tensor, field: Tensor) -> Tensor:
        """(b, s, 15): each anchor's cost. States and ends measure time in durations, and length in reaches."""
        settings = self._settings
        to_positions, to_jerk = _quintic_matrices(ends.device)
        starts = states[:, :, None, :6].expand(-1, -1, ends.shape[2], -1)
        boundary = REACH_M * torch.cat([starts, ends], dim=-1).unflatten(-1, (5, 3))
        jerk = (boundary * (to_jerk @ boundary)).sum((-1, -2)) / _DURATION_S**5
        off_goal = (boundary[..., 2, :] - _GOAL_M * states[:, :, None, 6:]).square().sum(-1)
        path_S = to_positions @ boundary
        path_W = path_S.flatten(1, 3) @ R_WS.transpose(1, 2) + p_WS[:, None]
        cells = 2 * (path_W - corners[0]) / (corners[1] - corners[0]) - 1
        distance_m = functional.grid_sample(
            field[None, None], cells.flip(-1)[None, None], padding_mode="border", align_corners=True
        ).reshape(path_S.shape[:-1])
        exponent = (settings.danger_m - distance_m) / settings.decay_m
        # Inside a solid the cost grows no faster than at its surface, which bounds the gradient.
        steepest = settings.danger_m / settings.decay_m
        danger = exponent.clamp(max=steepest).exp() * (1 + (exponent - steepest).clamp(min=0))
        safety = _DURATION_S * danger.mean(-1)
        return settings.jerk_weight * jerk + settings.safety_weight * safety + settings.goal_weight * off_goal

    def export(self, network: torch.nn.Module, collection: Mapping[str, Any], provenance: dict[str, Any]) -> bytes:
        """It has no mounts, because a baseline does not fly an aircraft."""
        metadata = PolicyMetadata(recipe="yopo", points=None, sensor=SENSOR, mounts=(), provenance=provenance)
        image = np.ones((1, SENSOR.rows, SENSOR.columns), np.float32)
        image[..., 70:85] = 0.25  # a trunk
        return export(network, metadata, image, np.array([[[1, 0, 0, 0, 0, 0, 1, 0, 0]]], np.float32))


class Views(NamedTuple):
    """Depth images of one map, with the camera's pose for each."""

    images: Array  # (n, rows, columns), from 0 to 1
    R_WS: Array  # (n, 3, 3)
    R_WL: Array  # (n, 3, 3): the level frame, which has the camera's yaw alone
    p_WS: Array  # (n, 3)


def draw_views(scene: Scene, count: int, rng: np.random.Generator) -> Views:
    """Render `count` images of the scene from random poses."""
    positions = np.array([scene.viewpoint(_VIEWPOINT_CLEARANCE_M, rng) for _ in range(count)])
    rotations, level = _attitudes(count, rng)
    images = [
        image_of(SENSOR, scene.ranges_m(SENSOR, R_WS, p_WS), R_WS, p_WS, scene.fence)
        for R_WS, p_WS in zip(rotations, positions, strict=True)
    ]
    return Views(np.array(images), rotations, level, positions)


def draw_states(R_WS: Array, R_WL: Array, per_image: int, rng: np.random.Generator) -> Array:
    """(n, per_image, 9): random states for the network, for each of n cameras with these rotations."""
    velocity, acceleration, goal = _motions((len(R_WS), per_image), rng)
    return state_of(velocity, acceleration, goal @ R_WL.swapaxes(1, 2) @ R_WS, _SPEED_MPS)


@cache
def _quintic_matrices(device: torch.device) -> tuple[Tensor, ...]:
    """The matrices from the five free boundary values of a unit-time quintic to its positions and squared jerk."""
    boundaries = np.eye(6)[1:].reshape(5, 2, 3, 1).repeat(3, axis=-1)
    curves = [Piecewise.through(states, np.array([0.0, 1.0])) for states in boundaries]
    positions = np.array([curve.positions(np.arange(1, _STEPS + 1) / _STEPS)[:, 0] for curve in curves]).T
    nodes, weights = np.polynomial.legendre.leggauss(3)
    jerks = np.array([[curve.sample((node + 1) / 2)[3, 0] for node in nodes] for curve in curves])
    matrices = np.ascontiguousarray(positions), jerks * weights / 2 @ jerks.T
    return tuple(torch.tensor(matrix, dtype=torch.float32, device=device) for matrix in matrices)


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
