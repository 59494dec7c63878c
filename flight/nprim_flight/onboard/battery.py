"""When the battery has no more to spare than the way home needs."""

from collections import deque

from nprim_flight.onboard.health_monitor import LOW_BATTERY_SHARE

_WINDOW_S = 120.0  # over which the rate of discharge is measured
_SHORTEST_S = 10.0  # for a measurement: PX4 reports whole percents, and the voltage sags when the load changes
_FASTEST_MPS = 4.0  # a higher speed limit hardly shortens a way home, whose goals are always near
_SPEED_SHARE = 0.5  # of that limit: the mean speed home through `dense` was 0.55 to 0.84 of it, in calm and in wind
_LANDING_S = 30.0  # for turning round, finding a site and coming down


class BatteryWatch:
    """Measures the rate of discharge, from the times at which the charge fell to a new low."""

    def __init__(self) -> None:
        self._lowest: float | None = None
        self._falls: deque[tuple[float, float]] = deque()  # each time, and the charge then

    def take(self, now_s: float, share: float | None) -> None:
        """Take the reported charge. Call it only in flight."""
        if share is None or (self._lowest is not None and share >= self._lowest):
            return
        if self._lowest is not None:  # the first report may be anywhere within its percent
            self._falls.append((now_s, share))
        self._lowest = share
        while len(self._falls) > 2 and now_s - self._falls[1][0] > _WINDOW_S:
            self._falls.popleft()

    @property
    def rate_per_s(self) -> float:
        """The share of the charge that a second of flight takes. It is zero until it has been measured."""
        if not self._falls or (elapsed_s := self._falls[-1][0] - self._falls[0][0]) < _SHORTEST_S:
            return 0.0
        return (self._falls[0][1] - self._falls[-1][1]) / elapsed_s

    def is_needed_for(self, way_m: float, limit_mps: float) -> bool:
        """Whether this way and a landing would take all the charge above that at which the aircraft lands anywhere."""
        needed = self.rate_per_s * (way_m / (_SPEED_SHARE * min(limit_mps, _FASTEST_MPS)) + _LANDING_S)
        return self._lowest is not None and needed > 0 and self._lowest - needed <= LOW_BATTERY_SHARE
