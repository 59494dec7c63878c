"""The ranker's inputs for each primitive, in compiled code. Training uses these, and so does the fast path."""

import math
from typing import NamedTuple

import numpy as np

from nprim_models.core.compiling import borrowing, compiled, inlined
from nprim_models.core.geometry import Array, Vector, dot, minus, norm, plus, store, times
from nprim_models.policies.ranker.geometry import (
    Cloud,
    free_cone,
    ray_table,
    read_table,
    segment_clearance,
    sorted_cloud,
)
from nprim_models.policies.ranker.layout import (
    BANDS,
    BESIDE,
    CHECKED_SHARE,
    CHECKED_SLACK,
    COLUMNS,
    FEATURES,
    GAPS,
    HALF_HEIGHT,
    HALF_WIDTH,
    JERK,
    KNOTS,
    LEAST_FORWARD,
    MOTION,
    OFFSETS,
    ROOM_M,
    SEEN_ROOM,
    SEEN_SHARE,
    SIGHT,
    SIGHT_SCALE_M,
    SIGHT_SHARES,
    SITUATION,
    SLACK_SCALE_M,
    SLACKS,
    TRACK_ROOM_M,
    TRACK_WINDOWS,
    USUAL_SIGHT,
)
from nprim_models.primitives.velocity_changes import (
    PER_SQUARED_LAG,
    SEEN,
    SEEN_COLUMNS,
    SEEN_HALF_HEIGHT,
    SEEN_HALF_WIDTH,
    SEEN_ROWS,
    TOP_SPEED,
    Change,
    Situation,
    acceleration_at,
    position_at,
    primitive,
    situation_of,
    squared_jerk,
)

_ORIGIN = (0.0, 0.0, 0.0)


class View(NamedTuple):
    """What is worked out once for a plan, whichever primitives are then described."""

    situation: Situation
    cloud: Cloud
    table: Array
    seen_m: Array  # (1, SEEN_ROWS, SEEN_COLUMNS)
    tracks: Array  # as `encode_tracks` gives them


@compiled
def view_of(points: Array, state: Array, tracks: Array) -> View:
    """Prepare a policy's three inputs."""
    situation = situation_of(state)
    cloud = sorted_cloud(points, situation.size_m)
    table = ray_table(cloud, (situation.required_m + ROOM_M) / situation.size_m)
    return View(situation, cloud, table, state[SEEN:].copy().reshape(1, SEEN_ROWS, SEEN_COLUMNS), tracks)


@inlined
def _squashed(slack_m: float) -> float:
    return slack_m / (SLACK_SCALE_M + abs(slack_m))


@compiled
def features_of(view: View, rows: Array) -> Array:
    """Return the features (len(rows), FEATURES) of some primitives."""
    features, situation = np.empty((len(rows), FEATURES), np.float32), view.situation
    xyz, firsts, table, seen_m, tracks = view.cloud.xyz, view.cloud.firsts, view.table, view.seen_m, view.tracks
    size_m, required_m, pace = situation.size_m, situation.required_m, math.sqrt(situation.stretch)
    error_m = PER_SQUARED_LAG * situation.lag_s**2 * size_m * situation.rate_hz**2  # for each unit of acceleration
    to_goal = max(norm(situation.goal) / TOP_SPEED, situation.stopped)  # what lies beyond the goal does not matter
    within, shared = (required_m + ROOM_M) / size_m, _of_the_situation(situation)
    for i in range(len(rows)):
        change = primitive(situation, rows[i])
        checked = max(CHECKED_SHARE * change.duration, situation.stopped)
        before, before_time, peak, least_m = _ORIGIN, 0.0, norm(situation.acceleration), ROOM_M
        for k in range(len(KNOTS)):
            time = min(pace * KNOTS[k], max(to_goal, checked))
            place, peak = position_at(change, time), max(peak, norm(acceleration_at(change, time)))
            slack_m = size_m * segment_clearance(xyz, firsts, before, place, within) - required_m - error_m * peak
            features[i, SLACKS + k] = _squashed(slack_m)
            least_m = min(least_m, slack_m) if before_time < checked - 1e-3 else least_m
            before, before_time = place, time
        features[i, CHECKED_SLACK] = _squashed(least_m)
        for k, share in enumerate(SIGHT_SHARES):
            stop = position_at(change, share * situation.stopped)
            features[i, SIGHT + k] = _squashed(SIGHT_SCALE_M * (free_cone(xyz, firsts, stop) - USUAL_SIGHT))
            depth = max(stop[0], 1e-3)
            slopes = stop[1] / (depth * SEEN_HALF_WIDTH), stop[2] / (depth * SEEN_HALF_HEIGHT)
            reached_m = read_table(seen_m, 0, slopes[0], slopes[1], SEEN_COLUMNS)
            features[i, SEEN_SHARE + k] = _squashed(min(reached_m / max(size_m * norm(stop), 1e-3) - 1, SEEN_ROOM))

        (x, y, z), column = position_at(change, change.duration), BESIDE
        onward = times(1 / max(change.aim[0], LEAST_FORWARD * norm(change.aim)), change.aim)
        for band in range(len(table)):
            depth = (BANDS[band] + BANDS[band + 1]) / 2
            across, up = y + (depth - x) * onward[1], z + (depth - x) * onward[2]
            for aside, above in OFFSETS:
                slopes = (across + aside) / (depth * HALF_WIDTH), (up + above) / (depth * HALF_HEIGHT)
                clearance = read_table(table, band, slopes[0], slopes[1], COLUMNS)
                features[i, column], column = _squashed(size_m * clearance - required_m), column + 1

        for window in range(TRACK_WINDOWS):
            gap_m = _gap_m(situation, change, tracks, window) if len(tracks) else TRACK_ROOM_M
            features[i, GAPS + window] = _squashed(gap_m / 2)
        motion = _of_the_motion(situation, change, peak)
        for k in range(len(motion)):
            features[i, MOTION + k] = motion[k]
        for k in range(len(shared)):
            features[i, SITUATION + k] = shared[k]
    return features


def squared_jerk_of(features: Array) -> Array:
    """Return each primitive's integral of squared jerk, which its features hold as a logarithm."""
    return 20 * np.expm1(2 * features[..., JERK])


@borrowing
def _gap_m(situation: Situation, change: Change, tracks: Array, window: int) -> float:
    """Return the least gap, beyond the required one, to movers that keep their velocities."""
    gap_m = TRACK_ROOM_M
    for k in range(2 * window, 2 * window + 2):
        time = math.sqrt(situation.stretch) * KNOTS[k]
        place_m = times(situation.size_m, position_at(change, time))
        for row in tracks:
            if row[0] > 0:
                centre = plus((row[1], row[2], row[3]), time * situation.unit_s, (row[4], row[5], row[6]))
                x, y, z = minus(place_m, centre)
                gap_m = min(gap_m, max(math.hypot(x, y) - row[7], abs(z) - row[8]) - situation.required_m)
    return gap_m


@inlined
def _unit(vector: Vector) -> Vector:
    return times(1 / max(norm(vector), 1e-6), vector)


@compiled
def _of_the_motion(situation: Situation, change: Change, peak: float) -> tuple[float, ...]:
    """The factors here and below only bring each feature's usual range to about one."""
    goal, to_mps2 = situation.goal, situation.size_m * situation.rate_hz**2
    jerks, time = squared_jerk(change, change.duration), min(math.sqrt(situation.stretch), norm(goal) / TOP_SPEED)
    place, heading = position_at(change, time), _unit(change.aim)
    toward, stop = _unit(minus(goal, place)), _unit(position_at(change, situation.stopped))
    off_goal = minus(heading, toward)
    return (
        math.log1p((jerks[0] + jerks[1] + jerks[2]) / 20) / 2,
        peak * to_mps2 / 6,
        6 * norm(change.cubic) * to_mps2 * situation.rate_hz / 30,
        norm(change.aim) / TOP_SPEED,
        time * TOP_SPEED - norm(goal) + norm(minus(goal, place)),  # the progress that is lost
        2 * norm(off_goal),
        3 * dot(off_goal, off_goal),
        2 * off_goal[1],
        3 * off_goal[2],
        3 * abs(off_goal[2]),
        math.log1p(jerks[2] / 10) / 2,
        change.duration,
        2 * stop[1],
        3 * stop[2],
    )


@compiled
def _of_the_situation(situation: Situation) -> Array:
    numbers = np.empty(FEATURES - SITUATION)
    speed, goal = norm(situation.velocity) / TOP_SPEED, min(norm(situation.goal) / 10, 1.0)
    store(numbers, 0, (speed, goal, math.log(situation.size_m), 3 * situation.required_m - 1, 10 * situation.lag_s - 1))
    store(numbers, 5, (situation.stopped, situation.acceleration[0] / 5, situation.rate_hz - 1))
    return numbers
