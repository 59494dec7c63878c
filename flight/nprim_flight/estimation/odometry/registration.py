"""From a scan's points to what they say about the filter's error: thinning, deskewing, and point-to-plane distances."""

from typing import NamedTuple

import numpy as np

from nprim_flight.core.airframe import ATTITUDE, BODY_RATE, POSITION, VELOCITY
from nprim_flight.drivers.livox.packets import IMU_POSITION_M
from nprim_flight.estimation.odometry.health import Support
from nprim_flight.estimation.odometry.inertial import D_LAG, D_POSITION, D_TURN, D_VELOCITY, LAG, MEASURED, turn_by
from nprim_flight.estimation.odometry.surfaces import CELLS_M, Surfaces, plane_at
from nprim_models.core.compiling import compiled
from nprim_models.core.geometry import (
    Array,
    axes_of,
    cross,
    dot,
    minus,
    plus,
    rotate,
    row_of,
    store,
    store_row,
    times,
    vector_at,
)

_GOLDEN = 0.6180339887498949  # its multiples are evenly spread, and keep no step with the lidar's four lasers
_RANGE_BINS = 128  # in which the points are counted by range, to thin them
_BIN_M = 0.25
_LOOSEST_NORMAL = 0.15**2  # the variance in rad^2 beyond which a cell's points are no plane
_THICKEST_SHARE = 0.17  # of a cell's side: the largest deviation from a plane
_OUTLYING = 2.0  # deviations from the plane, at which a point has half its weight
_ALIGNED = 0.5  # the cosine between a normal and a direction, from which that plane fixes the direction
_WEAK_SHARE = 0.02  # of the planes: along a direction that fewer fix, the others' noise would outweigh them


class Deskewed(NamedTuple):
    """Points in frame M, and how each would move with an error of the state at the scan's end."""

    points_M: Array
    ages_s: Array  # before the scan's end
    velocities_mps: Array  # of each point, if it were carried by the lidar


class Expected(NamedTuple):
    """How far off the state may still be, which widens the matching; and how much it takes to correct it."""

    shifting_m2: float  # the variance of the position
    turning_rad2: float  # and of the attitude
    fewest: float  # points that must face a direction. Fewer may do so by chance, and move with the scan's pattern


class Evidence(NamedTuple):
    """The normal equations of the point-to-plane distances, for the measured part of the error."""

    information: Array
    pull: Array
    support: Support


@compiled
def thinned(points_L: Array, nearest_m: float, most: int) -> Array:
    """Return the indices of about `most` points. Near ones are left out, until near surfaces are evenly covered."""
    squares, counts = np.empty(len(points_L)), np.zeros(_RANGE_BINS)
    for i in range(len(points_L)):
        square = dot(row_of(points_L, i), row_of(points_L, i))
        squares[i] = square if nearest_m**2 < square < np.inf else 0.0
        counts[int(min(np.sqrt(squares[i]) / _BIN_M, _RANGE_BINS - 1))] += squares[i] > 0
    all_from, nearer, farther = _BIN_M**2, 0.0, counts.sum()
    for k in range(_RANGE_BINS):
        nearer, farther = nearer + counts[k] * (_BIN_M * (k + 0.5)) ** 2, farther - counts[k]
        all_from = (_BIN_M * (k + 1)) ** 2
        if nearer / all_from + farther <= most:
            break
    share = min(most / max(nearer / all_from + farther, 1.0), 1.0)
    chosen, count = np.empty(len(points_L), np.int64), 0
    for i in range(len(points_L)):
        draw = i * _GOLDEN
        chosen[count] = i
        count += draw - np.floor(draw) < share * min(squares[i] / all_from, 1.0)
    return chosen[:count]


@compiled
def deskewed(points_L: Array, times_s: Array, states: Array, states_s: Array) -> Deskewed:
    """Place each point by the state at its own time. The first and the last state are extrapolated if need be."""
    points_M, ages_s, velocities = np.empty_like(points_L), np.empty_like(times_s), np.empty_like(points_L)
    k, axes = 0, axes_of(states[0, ATTITUDE:])
    for i in range(len(points_L)):
        time_s, before = times_s[i] + states[0, LAG], k
        while k > 0 and states_s[k] > time_s:
            k -= 1
        while k < len(states) - 1 and states_s[k + 1] <= time_s:
            k += 1
        if k != before:
            axes = axes_of(states[k, ATTITUDE:])
        elapsed_s, after = time_s - states_s[k], min(k + 1, len(states) - 1)
        rate = times(0.5, plus(_at(states, k, BODY_RATE), 1.0, _at(states, after, BODY_RATE)))
        point_I, velocity = minus(row_of(points_L, i), IMU_POSITION_M), _at(states, k, VELOCITY)
        velocity = plus(velocity, 1.0, rotate(axes, cross(rate, point_I)))
        store_row(points_M, i, plus(plus(_at(states, k, POSITION), 1.0, rotate(axes, point_I)), elapsed_s, velocity))
        store_row(velocities, i, velocity)
        ages_s[i] = states_s[-1] - time_s
    return Deskewed(points_M, ages_s, velocities)


@compiled
def _at(states: Array, row: int, start: int) -> tuple[float, float, float]:
    return states[row, start], states[row, start + 1], states[row, start + 2]


@compiled
def moved(scan: Deskewed, centre_M: Array, error: Array) -> Array:
    """Return the points as the corrected state places them. `centre_M` is the IMU's position before the correction."""
    points_M, ages_s, velocities = scan
    new, centre = np.empty_like(points_M), vector_at(centre_M, 0)
    axes, shift = axes_of(np.array(turn_by(vector_at(error, D_TURN)))), plus(centre, 1.0, vector_at(error, D_POSITION))
    velocity, lag_s = vector_at(error, D_VELOCITY), error[D_LAG]
    for i in range(len(new)):
        point = plus(rotate(axes, minus(row_of(points_M, i), centre)), 1.0, shift)
        store_row(new, i, plus(plus(point, -ages_s[i], velocity), lag_s, row_of(velocities, i)))
    return new


def evidence_of(
    surfaces: Surfaces, number: int, scan: Deskewed, centre_M: Array, error: Array, expected: Expected
) -> Evidence:
    """Match the scan with this number to the map, at an estimated error."""
    points_M = moved(scan, centre_M, error)
    arms_M = points_M - (centre_M + error[D_POSITION:D_VELOCITY])
    matches, normals = _matches(surfaces, number, points_M, arms_M, expected.shifting_m2, expected.turning_rad2)
    _, directions = np.linalg.eigh(normals)
    information, pull, supports = _normal_equations(matches, arms_M, scan, directions.T.copy(), expected.fewest)
    least, second, _ = supports.argsort()
    return Evidence(information, pull, Support(supports[least], supports[second], abs(directions[2, least]) > 0.7))


@compiled
def _matches(
    surfaces: Surfaces, number: int, points_M: Array, arms_M: Array, shifting: float, turning: float
) -> tuple[Array, Array]:
    """Return rows of a point's index, normal, distance, weight and share as an inlier; and the normals' scatter."""
    (tags, cells), matches, count, scatter = surfaces, np.empty((len(points_M), 7)), 0, np.zeros((3, 3))
    for i in range(len(points_M)):
        expected = shifting + turning * dot(row_of(arms_M, i), row_of(arms_M, i))
        best, least_m, best_variance = (0.0, 0.0, 0.0), 0.0, np.inf
        for level in range(len(CELLS_M)):
            if expected > (CELLS_M[level] / 3) ** 2 and level < len(CELLS_M) - 1:
                continue
            normal, distance_m, variance, tilting = plane_at(tags, cells, row_of(points_M, i), level, number)
            if tilting < _LOOSEST_NORMAL and variance < min(best_variance, (_THICKEST_SHARE * CELLS_M[level]) ** 2):
                best, least_m, best_variance = normal, distance_m, variance
        if best_variance == np.inf:
            continue
        inlying = 1 / (1 + least_m**2 / (_OUTLYING**2 * (best_variance + expected)))
        row = float(i), best[0], best[1], best[2], least_m, inlying / best_variance, inlying
        for k in range(len(row)):
            matches[count, k] = row[k]
        for a in range(3):
            for b in range(3):
                scatter[a, b] += inlying * best[a] * best[b]
        count += 1
    return matches[:count], scatter


@compiled
def _normal_equations(
    matches: Array, arms_M: Array, scan: Deskewed, directions: Array, fewest: float
) -> tuple[Array, Array, Array]:
    """`directions` are rows, from the one that the normals fix least.

    Noise tilts every normal a little. On open ground, thousands of those would seem to fix the position, so along a
    weak direction only the planes that face it count.
    """
    supports, (_, ages_s, velocities) = np.zeros(3), scan
    for k in range(len(matches)):
        for axis in range(3):
            cosine = dot(_at(matches, k, 1), row_of(directions, axis))
            supports[axis] += matches[k, 6] * cosine**2 * (abs(cosine) > _ALIGNED)
    information, pull, row = np.zeros((MEASURED, MEASURED)), np.zeros(MEASURED), np.empty(MEASURED)
    weak = max(_WEAK_SHARE * supports.sum(), fewest)
    for k in range(len(matches)):
        i, normal = int(matches[k, 0]), _at(matches, k, 1)
        for axis in range(2):
            cosine = dot(normal, row_of(directions, axis))
            if supports[axis] < weak and (abs(cosine) <= _ALIGNED or supports[axis] < fewest):
                normal = plus(normal, -cosine, row_of(directions, axis))
        if dot(normal, normal) < 1 - _ALIGNED**2:
            continue
        store(row, D_TURN, cross(row_of(arms_M, i), normal))
        store(row, D_POSITION, normal)
        store(row, D_VELOCITY, times(-ages_s[i], normal))
        row[D_LAG] = dot(normal, row_of(velocities, i))
        for a in range(MEASURED):
            weighted = matches[k, 5] * row[a]
            pull[a] -= weighted * matches[k, 4]
            for b in range(MEASURED):
                information[a, b] += weighted * row[b]
    return information, pull, supports
