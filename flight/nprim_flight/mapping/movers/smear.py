"""Measures a velocity within one scan, from how a tall mover's returns are smeared over their times.

The Mid-360 sweeps each elevation twice in a scan. The measure is rough, but it shows a reversal at once.
"""

import math

from nprim_flight.mapping.movers.returns import Returns
from nprim_flight.mapping.movers.track_table import Track, correct_velocity
from nprim_models.core.compiling import compiled
from nprim_models.core.geometry import Array

_FEWEST_RETURNS = 30  # for a regression
_LEAST_SPREAD_S = 0.02  # the deviation of their times; that of a whole scan's is 0.029
_LOWEST_M = 1.2  # a lower thing may have another shape at each height, which would read as motion
_BIAS_MPS = 0.45  # what its shape adds to the regression's own deviation,
_PARALLAX_M2PS = 0.9  # and, over its range, what the changing side that is seen adds
_GATE_SIGMAS = 3.0  # a smaller difference from the track's velocity is left to the outline, which is more exact


@compiled
def measure_smear(track: Track, returns: Returns, own: Array) -> None:
    """Correct a track's level velocity, if the returns with the indices `own` show it to be far off."""
    if len(own) < _FEWEST_RETURNS or track.height_m < _LOWEST_M:
        return
    points_W, ages_s = returns.points_W, returns.ages_s
    age_s = x = y = 0.0
    for i in own:
        age_s, x, y = age_s + ages_s[i], x + points_W[i, 0], y + points_W[i, 1]
    age_s, x, y = age_s / len(own), x / len(own), y / len(own)
    squared_s2 = squared_m2 = east = north = 0.0
    for i in own:
        later_s, east_m, north_m = age_s - ages_s[i], points_W[i, 0] - x, points_W[i, 1] - y
        squared_s2, squared_m2 = squared_s2 + later_s**2, squared_m2 + east_m**2 + north_m**2
        east, north = east + later_s * east_m, north + later_s * north_m
    if squared_s2 < len(own) * _LEAST_SPREAD_S**2:
        return
    residual_m2 = max(squared_m2 - (east**2 + north**2) / squared_s2, 0.0) / (2 * len(own))
    sd_mps = math.sqrt(residual_m2 / squared_s2 + _BIAS_MPS**2 + (_PARALLAX_M2PS / returns.ranges_m[own[0]]) ** 2)
    east_mps, north_mps = east / squared_s2 - track.state[3], north / squared_s2 - track.state[4]
    size_mps = math.hypot(east_mps, north_mps)
    if size_mps > _GATE_SIGMAS * sd_mps:
        correct_velocity(track, (east_mps / size_mps, north_mps / size_mps, 0.0), size_mps, sd_mps)
