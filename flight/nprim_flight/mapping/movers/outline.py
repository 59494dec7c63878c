"""Measures a track from the outline of its returns.

The mean of the returns shifts with the side that is seen and with every occlusion. So the centre is taken from the
edges, and only from those beside which the sensor saw on. A circle and a square are as deep as they are wide from any
side, so the centre lies half a width behind the nearest return.
"""

import math

import numpy as np

from nprim_flight.mapping.movers.history import CELL_RAD, History, seen_past_m
from nprim_flight.mapping.movers.returns import Returns
from nprim_flight.mapping.movers.segmentation import WIDEST_M
from nprim_flight.mapping.movers.track_table import Track, centre_of, correct, is_floating, velocity_of
from nprim_models.core.compiling import borrowing, compiled
from nprim_models.core.geometry import Array, Vector, dot, minus, norm, plus, row_of

_FOOT_M = 0.2  # the lowest part of a cluster, which may hold some ground, does not count toward its width
_PROBE_RAD = 1.5 * CELL_RAD  # how far beside an edge the sensor must have seen on: clear of the edge's own cell
_MISSED_SHARE = 0.6  # of the rays' spacing, by which returns fall short of the top and the bottom together
_EDGE_SD_M = 0.025  # the deviation of an edge from range noise and from a shape that is not ideal,
_EDGE_SD_SHARE = 0.2  # and from sampling, as a share of the rays' spacing
_END_SD_SHARE = 0.4  # what the gaps between the Mid-360's rows add at the top and the bottom
_HIDDEN_SD_M = 0.08  # what a hidden side adds, since the width is then only remembered
_FIRST_SPEED_SD_MPS = 2.0  # of a new track, on each level axis
_FIRST_CLIMB_SD_MPS = 0.7  # upward, if it is short
_LEARNING_HITS = 4  # whole views from which a width is learnt
_SIZE_GAIN = 0.3  # after that, the share of a measured change of size that is taken,
_SIZE_STEP_M = 0.04  # up to this in one scan, since a greater change is another object's doing
_CLEAN_M = 0.2  # an outline whose width is this near its track's shows that track and nothing else
_SPLIT_M = 0.3  # a whole view that is this much narrower than its track shows that a cluster has split
_THINNEST_M = 0.2  # a solid thing is this wide unless a side is hidden, and higher still by the rays' spacing;
_LEAST_FILL = 0.55  # it returns this share of the rays that cross its outline's box;
_SOLID_RETURNS = 6  # and it gives this many returns
_SURELY_SOLID_RETURNS = 150  # more than a wire gives; so near, the view's edges cut the corners off that box
_TALLEST_SHORT_M = 1.3  # anything taller is taken to stay at its height


@borrowing
def measure(
    track: Track,
    history: History,
    scan: int,
    returns: Returns,
    own: Array,
    sensor_W: Vector,
    spacings_rad: tuple[float, float],
) -> None:
    """Correct a track, or start it if it has had no hit, from the returns with the indices `own`.

    `spacings_rad` are the widest angle between the rays, and the mean angle between the bearings that meet a body.
    """
    points_W, ages_s, velocity = returns.points_W, returns.ages_s, velocity_of(track)
    total, age_s, low_m, high_m = (0.0, 0.0, 0.0), 0.0, np.inf, -np.inf
    for i in own:
        total, age_s = plus(total, 1.0, minus(row_of(points_W, i), sensor_W)), age_s + ages_s[i]
        height_m = points_W[i, 2] + ages_s[i] * velocity[2]
        low_m, high_m = min(low_m, height_m), max(high_m, height_m)
    age_s, bearing_rad = age_s / len(own), math.atan2(total[1], total[0])
    ahead = math.cos(bearing_rad), math.sin(bearing_rad), 0.0
    left = -ahead[1], ahead[0], 0.0

    # Each return is moved to where it would be at the scan's end, but the view beside it is tested where it was.
    near_m, right_m, left_m, right_slope, left_slope = np.inf, np.inf, -np.inf, np.inf, -np.inf
    lowest_m = foot_top_m(track, low_m, high_m)
    for i in own:
        if points_W[i, 2] >= lowest_m:
            offset = minus(row_of(points_W, i), sensor_W)
            moved = plus(offset, ages_s[i], velocity)
            near_m, aside_m = min(near_m, dot(moved, ahead)), dot(moved, left)
            slope = dot(offset, left) / max(dot(offset, ahead), _THINNEST_M)
            right_m, left_m = min(right_m, aside_m), max(left_m, aside_m)
            right_slope, left_slope = min(right_slope, slope), max(left_slope, slope)
    spacing_m, missed_m = spacings_rad[0] * abs(near_m), spacings_rad[1] * abs(near_m)
    right_m, left_m = right_m - missed_m / 2, left_m + missed_m / 2
    low_m, high_m = low_m - _MISSED_SHARE / 2 * spacing_m, high_m + _MISSED_SHARE / 2 * spacing_m
    depth_m = near_m + (left_m - right_m) / 2
    axis_W, probe_m = plus((sensor_W[0], sensor_W[1], 0.0), depth_m, ahead), _PROBE_RAD * depth_m
    sees_left = _sees_beside(history, scan, plus(axis_W, depth_m * left_slope + probe_m, left), low_m, high_m)
    sees_right = _sees_beside(history, scan, plus(axis_W, depth_m * right_slope - probe_m, left), low_m, high_m)
    x, y, _ = plus(axis_W, (left_m + right_m) / 2, left)
    sees_top = sees_bottom = True
    for beyond_m in (probe_m, 2 * probe_m):  # the first may lie in a gap of the Mid-360's pattern
        sees_top &= seen_past_m(history, scan, (x, y, high_m + beyond_m)) > 0
        sees_bottom &= seen_past_m(history, scan, (x, y, low_m - beyond_m)) > 0

    sd_m = math.hypot(_EDGE_SD_M, _EDGE_SD_SHARE * spacing_m)
    if not track.hits:
        _start(track, (x, y, (low_m + high_m) / 2), left_m - right_m, high_m - low_m)
    _measure_level(track, sensor_W, ahead, near_m, right_m, left_m, sees_right, sees_left, sd_m, age_s)
    _measure_upright(track, low_m, high_m, sees_bottom, sees_top, math.hypot(sd_m, _END_SD_SHARE * spacing_m), age_s)
    track.hits += 1
    is_wide = left_m - right_m > _THINNEST_M or not (sees_left and sees_right)
    covered_m2 = len(own) * (spacings_rad[0] * norm(total) / len(own)) ** 2
    is_filled = covered_m2 > _LEAST_FILL * (left_m - right_m) * (high_m - low_m) or len(own) >= _SURELY_SOLID_RETURNS
    track.is_solid = is_wide and is_filled and high_m - low_m > _THINNEST_M + spacing_m and len(own) >= _SOLID_RETURNS


@compiled
def foot_top_m(track: Track, low_m: float, high_m: float) -> float:
    """Return the height below which the returns of a track with these ends may be the ground's."""
    return low_m + _FOOT_M if high_m - low_m > 3 * _FOOT_M and not is_floating(track) else -np.inf


@borrowing
def _sees_beside(history: History, scan: int, place_W: Vector, low_m: float, high_m: float) -> bool:
    """Whether the sensor saw past most of an upright line."""
    seen = 0
    for share in (0.25, 0.5, 0.75):
        seen += seen_past_m(history, scan, (place_W[0], place_W[1], low_m + share * (high_m - low_m))) > 0
    return seen >= 2


@compiled
def _start(track: Track, centre_W: Vector, width_m: float, height_m: float) -> None:
    for axis in range(3):
        track.state[axis] = centre_W[axis]
    for axis in range(2):
        track.covariance[axis, axis], track.covariance[axis + 3, axis + 3] = WIDEST_M**2, _FIRST_SPEED_SD_MPS**2
    track.width_m, track.height_m = width_m, height_m


@compiled
def _measure_level(
    track: Track,
    sensor_W: Vector,
    ahead: Vector,
    near_m: float,
    right_m: float,
    left_m: float,
    sees_right: bool,
    sees_left: bool,
    sd_m: float,
    age_s: float,
) -> None:
    left, width_m, is_whole = (-ahead[1], ahead[0], 0.0), min(left_m - right_m, WIDEST_M), sees_left and sees_right
    hidden_side, change_m = 1.0 * sees_right - sees_left, width_m - track.width_m
    if is_whole and change_m < -_SPLIT_M:  # it held two things, and which of them is left is no motion
        track.whole_hits = 0
        for axis in range(2):
            track.covariance[axis, axis] += change_m**2
    elif track.whole_hits < _LEARNING_HITS:
        # To learn its size is not to see it move, so the centre goes with the change and the seen edges stay.
        change_m = change_m / (track.whole_hits + 1) if is_whole else max(change_m, 0.0) / (track.whole_hits + 1)
        shift = plus(ahead, track.hidden_side, left)
        for axis in range(2):
            track.state[axis] += change_m / 2 * shift[axis]
    else:
        change_m = min(max(_SIZE_GAIN * change_m, -2 * _SIZE_STEP_M * is_whole), _SIZE_STEP_M)
    track.width_m += change_m
    track.whole_hits += is_whole
    track.hidden_side = hidden_side

    misfit_m = width_m - track.width_m
    is_clean = abs(misfit_m) < _CLEAN_M and (sees_left or sees_right)
    track.clean_hits = track.clean_hits + 1 if is_clean else 0
    if is_whole:
        aside_sd_m = ahead_sd_m = math.hypot(sd_m, misfit_m / 3)
    else:
        ahead_sd_m = math.hypot(sd_m, _HIDDEN_SD_M - min(misfit_m, 0.0) / 4)
        aside_sd_m = math.hypot(sd_m, _HIDDEN_SD_M / 2 if hidden_side else _HIDDEN_SD_M + abs(misfit_m) / 2)
    aside_m = (left_m + right_m) / 2 - hidden_side * misfit_m / 2
    for way, measured_m, way_sd_m in ((left, aside_m, aside_sd_m), (ahead, near_m + track.width_m / 2, ahead_sd_m)):
        correct(track, way, measured_m - dot(minus(centre_of(track), sensor_W), way), way_sd_m, age_s, is_clean)


@compiled
def _measure_upright(
    track: Track, low_m: float, high_m: float, sees_bottom: bool, sees_top: bool, sd_m: float, age_s: float
) -> None:
    """Filter the height of a short thing as its level position is. A tall one only has its ends noted."""
    height_m, is_whole, covariance = high_m - low_m, sees_bottom and sees_top, track.covariance
    bottom_m, top_m = track.state[2] - track.height_m / 2, track.state[2] + track.height_m / 2
    is_learnt = track.is_bottom_known and track.is_top_known
    if track.is_short and (track.height_m if is_learnt else height_m) < _TALLEST_SHORT_M:
        hidden_end, change_m = 1.0 * sees_bottom - sees_top, height_m - track.height_m
        if is_learnt:
            change_m = min(_SIZE_GAIN * (change_m if is_whole else max(change_m, 0.0)), 2 * _SIZE_STEP_M)
        else:
            change_m = change_m if is_whole else max(change_m, 0.0)
            track.state[2] += change_m / 2 * (1.0 * track.is_bottom_known - track.is_top_known)
        track.height_m += change_m
        misfit_m = height_m - track.height_m
        sd_m = math.hypot(sd_m, max(misfit_m, -misfit_m * is_whole) / 2)
        if not (sees_bottom or sees_top):
            sd_m = math.hypot(sd_m, _HIDDEN_SD_M + abs(misfit_m) / 2)
        measured_m = (low_m + high_m) / 2 - hidden_end * misfit_m / 2
        correct(track, (0.0, 0.0, 1.0), measured_m - track.state[2], sd_m, age_s, False)
        track.is_bottom_known |= sees_bottom
        track.is_top_known |= sees_top
        return
    is_short = height_m < _TALLEST_SHORT_M and (is_whole or track.height_m < _TALLEST_SHORT_M)
    if not is_short:  # a shadow or a gap in one scan must not shorten it, and it is taken to stand on something
        sees_bottom, sees_top = False, sees_top and high_m > top_m - 2 * _FOOT_M
    track.is_bottom_known = sees_bottom
    track.is_top_known = sees_top or (track.is_top_known and high_m < top_m + _FOOT_M)
    bottom_m, top_m = low_m if sees_bottom else min(low_m, bottom_m), high_m if sees_top else max(high_m, top_m)
    track.state[2], track.travel_W[2] = (bottom_m + top_m) / 2, 0.0
    track.height_m, track.state[5], track.is_short = top_m - bottom_m, 0.0, top_m - bottom_m < _TALLEST_SHORT_M
    covariance[2, 2], covariance[5, 5] = sd_m**2 * track.is_short, _FIRST_CLIMB_SD_MPS**2 * track.is_short
    covariance[2, 5] = covariance[5, 2] = 0.0
