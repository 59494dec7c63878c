"""Costs of the default policy's primitives for samples that only the paper's expert labelled, as in older datasets."""

import numpy as np

from nprim_models.core.compiling import compiled
from nprim_models.core.geometry import Array, minus, norm, row_of
from nprim_models.planners.track_inputs import TRACK_WIDTH
from nprim_models.primitives.velocity_changes import (
    DURATION,
    LATTICE,
    PAPERS_LAG_S,
    REACH,
    SEEN,
    STATE_SIZE,
    position_at,
    primitive,
    situation_of,
)
from nprim_models.training.batches import Samples, Taught
from nprim_models.trajectory import quintic_positions

_GOAL_M = 30.0  # the expert aims alike at any goal beyond its reach
_STOPPING_S = 0.33  # as `Caution` has it, at the paper's speed
_TIMES_S = np.array([0.3, 0.6, 0.9])  # at which the paths are compared; later, the expert's slows toward its end
_S_PER_M = 0.5  # the cost of their mean distance


def taught_by_expert(samples: Samples) -> Taught:
    """Return the samples with each primitive costed by its distance from the one that the expert flew."""
    count = len(samples.clouds)
    scales = np.tile([REACH, DURATION, 0.0, 1.0, PAPERS_LAG_S, _STOPPING_S, *[REACH] * (STATE_SIZE - SEEN)], (count, 1))
    state = np.hstack([samples.velocity, samples.acceleration, _GOAL_M * samples.direction, scales], dtype=np.float32)
    costs_s = _costs_s(state, samples.coefficients.astype(float), LATTICE)
    return Taught(samples.clouds, state, np.zeros((count, 0, TRACK_WIDTH), np.float16), costs_s.astype(np.float16))


@compiled
def _costs_s(states: Array, coefficients: Array, rows: Array) -> Array:
    costs_s = np.zeros((len(states), len(rows)))
    for i in range(len(states)):
        situation, flown = situation_of(states[i]), quintic_positions(coefficients[i], _TIMES_S)
        for j in range(len(rows)):
            change = primitive(situation, rows[j])
            for k, time_s in enumerate(_TIMES_S):
                costs_s[i, j] += _S_PER_M / len(_TIMES_S) * norm(minus(position_at(change, time_s), row_of(flown, k)))
        costs_s[i] -= costs_s[i].min()
    return costs_s
