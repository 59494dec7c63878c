"""Whether the aircraft could stop along each primitive within the space that its sensor has seen, as the guard asks."""

import numpy as np

from nprim_flight.mapping.views import Seen, first_unseen_in
from nprim_models.core.compiling import compiled
from nprim_models.core.geometry import Array, Axes, Vector, norm, plus, rotate, store_row
from nprim_models.primitives.velocity_changes import Situation, position_at, primitive

_SHARES = (0.3, 0.45, 0.58, 0.7, 0.8, 0.88, 0.95, 1.0)  # of the time to the stop's end, at which the body is tested
_TRUSTED_M = 1.0  # around the aircraft, which was seen from farther back, or is trusted at the start of a flight
_ASIDE_M = 0.08  # beside the body, that must be seen too
_ABOVE_S = 0.012  # times the speed: likewise above and below it
_SURELY = 0.18  # library time: a stop that ends this long after the seen space does is rejected
_LATER_SHARE = 0.15  # of that cost, which each such time adds beyond the first


@compiled
def unseen_shares(
    seen: Seen, situation: Situation, rows: Array, axes: Axes, origin_W: Vector, radius_m: float
) -> Array:
    """Return, for each primitive, 0 if its stop ends well within seen space, and 1 or more if it surely does not.

    `axes` take library units in frame V to metres in the world.
    """
    shares, path = np.zeros(len(rows)), np.empty((len(_SHARES), 3))
    trusted = np.array([[origin_W[0], origin_W[1], origin_W[2], origin_W[2], 0.0, _TRUSTED_M + 2 * radius_m]])
    above_m = _ABOVE_S * norm(situation.velocity) * situation.size_m * situation.rate_hz
    for i in range(len(rows)):
        change = primitive(situation, rows[i])
        for k, share in enumerate(_SHARES):
            store_row(path, k, plus(origin_W, 1.0, rotate(axes, position_at(change, share * situation.stopped))))
        first = first_unseen_in(seen, path, radius_m, _ASIDE_M, above_m, trusted)
        if first < len(path):
            late = (1 - _SHARES[first - 1]) * situation.stopped / _SURELY
            shares[i] = min(late, 1 + _LATER_SHARE * (late - 1))
    return shares
