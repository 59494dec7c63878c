"""The local map that is built during the take-off or a pause, and that the navigation then starts with."""

from collections import deque
from dataclasses import replace

from nprim_flight.core.frame_change import FrameChange
from nprim_flight.mapping.local_map import LocalMap
from nprim_models.scan import Scan

_KEPT_SCANS = 60  # that the map is rebuilt from after a reset: 6 s, in which the aircraft climbs the map's range
_SCANS_PER_CYCLE = 3  # so that a rebuild takes 0.4 s, and delays no report


class ClimbMap:
    """Maps the scans of the climb. A `LocalMap` cannot be moved, so a reset of the estimator rebuilds it."""

    def __init__(self, radius_m: float, earlier: LocalMap | None = None) -> None:
        """In a pause, it goes on with the `earlier` map, which holds what is now too near or too low to be seen."""
        self._radius_m, self._map = radius_m, earlier or LocalMap(radius_m)
        self._recent: deque[Scan] = deque(maxlen=_KEPT_SCANS)
        self._unmapped: deque[Scan] = deque()

    def add(self, scan: Scan) -> None:
        """Queue a scan."""
        self._recent.append(scan)
        self._unmapped.append(scan)

    def follow(self, change: FrameChange) -> None:
        """Start afresh from the recent scans, with their poses in the new frame."""
        moved = [
            replace(one, R_WB=change.vectors(one.R_WB.T).T.copy(), p_WB=change.points(one.p_WB)) for one in self._recent
        ]
        self._map, self._recent, self._unmapped = LocalMap(self._radius_m), deque(moved, _KEPT_SCANS), deque(moved)

    def work(self) -> None:
        """Map a few of the queued scans now, so that the first plan need not wait for them. Call it every cycle."""
        for _ in range(min(_SCANS_PER_CYCLE, len(self._unmapped))):
            self._map.add(scan := self._unmapped.popleft())
            self._map.is_blind(scan.time_s)  # the map puts its work off until it is queried

    def finish(self) -> LocalMap:
        """Return the map of all the scans."""
        while self._unmapped:
            self.work()
        return self._map
