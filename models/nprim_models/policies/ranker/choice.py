"""The choice of a primitive from their costs, in compiled code: the best of the lattice, refined around it."""

import math
from collections.abc import Callable

import numpy as np

from nprim_models.core.compiling import compiled
from nprim_models.core.geometry import Array, norm, row_of, store_row, times
from nprim_models.planners.track_inputs import TRACK_WIDTH
from nprim_models.policies.ranker.features import View, features_of, view_of
from nprim_models.policies.ranker.geometry import segment_clearance
from nprim_models.policies.ranker.layout import (
    ARRIVAL_KNOTS,
    ARRIVAL_PACE,
    ARRIVAL_SLACK_M,
    ARRIVING,
    ARRIVING_COSINE,
    ARRIVING_STOPS,
    BLENDING_S,
    NEIGHBOURS,
)
from nprim_models.primitives.velocity_changes import (
    BEFORE_STOP_S,
    CLIMB,
    CLIMB_STEP,
    LATTICE,
    SPEED,
    TURN,
    TURN_STEP,
    output_of,
)
from nprim_models.trajectory import coefficients_to_rest, quintic_positions

NO_TRACK_ROWS = np.zeros((0, TRACK_WIDTH), np.float32)


def choose(costs_of: Callable[[Array], Array], points: Array, state: Array, tracks: Array = NO_TRACK_ROWS) -> Array:
    """Return a policy's output (10,), given what turns features (n, FEATURES) into costs (n,) in seconds."""
    view = view_of(points, state, tracks)
    if len(output := arrival(view)):
        return output
    rows = around(LATTICE[costs_of(features_of(view, LATTICE)).argmin()])
    return blended(view, rows, costs_of(features_of(view, rows)))


@compiled
def around(row: Array) -> Array:
    """Return a primitive and its neighbours, which lie between those of the lattice."""
    rows = np.zeros((len(NEIGHBOURS), len(row))) + row
    for i, (turn, climb, speed) in enumerate(NEIGHBOURS):
        rows[i, TURN] += turn * row[TURN_STEP]
        rows[i, CLIMB] += climb * row[CLIMB_STEP]
        rows[i, SPEED] = min(row[SPEED] + speed, 1.0)
    return rows


@compiled
def blended(view: View, rows: Array, costs_s: Array) -> Array:
    """Return the output for the mean of neighbouring primitives, weighted by their costs, so the end is continuous."""
    weights = np.exp((costs_s.min() - costs_s.astype(np.float64)) / BLENDING_S)
    return output_of(view.situation, (rows * weights.reshape(-1, 1)).sum(axis=0) / weights.sum())


@compiled
def arrival(view: View) -> Array:
    """Return the output that stops on the goal, if that is near and the way is clear; or else an empty array."""
    situation, nothing = view.situation, np.empty(0)
    distance, speed, size_m = norm(situation.goal), norm(situation.velocity), situation.size_m
    stopping = situation.stopped - BEFORE_STOP_S * situation.rate_hz
    is_ahead = situation.goal[0] >= ARRIVING_COSINE * distance or speed < 1
    if not (distance <= max(ARRIVING, ARRIVING_STOPS * speed * stopping) and is_ahead):
        return nothing
    start = np.zeros((3, 3))
    store_row(start, 1, situation.velocity)
    store_row(start, 2, situation.acceleration)
    from_rest = ARRIVAL_PACE * math.sqrt(distance * situation.stretch)
    T = max(min(2 * distance / max(speed, 1e-6), from_rest), 2 * stopping)
    coefficients = coefficients_to_rest(start, np.array(situation.goal), T)
    path = quintic_positions(coefficients, np.linspace(0.0, T, ARRIVAL_KNOTS + 1))
    xyz, firsts = view.cloud
    required = (situation.required_m - ARRIVAL_SLACK_M) / size_m
    for k in range(ARRIVAL_KNOTS):
        if segment_clearance(xyz, firsts, row_of(path, k), row_of(path, k + 1), 2 * required) < required:
            return nothing
    for row in range(3):
        store_row(coefficients, row, times(size_m / situation.unit_s ** (5 - row), row_of(coefficients, row)))
    output = coefficients.ravel()[:10]
    output[9] = T * situation.unit_s
    return output
