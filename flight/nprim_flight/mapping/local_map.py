"""The rolling local map. It decides which scans to believe, and does its work only when it is asked something."""

from collections import deque

from nprim_flight.mapping.obstacles import Obstacles
from nprim_flight.mapping.views import Views, Window, count_in_view, pose_of
from nprim_models.geometry import Array
from nprim_models.scan import Scan
from nprim_models.stages import Stages

BACKLOG = 64  # scans; only a planner that never uses the map lets them pile up
_OWN_BODY_M = 0.02  # beyond the radius: range noise on returns from the arms
_SILENT_PERIODS = 3
_SOME_RETURNS, _SOME_CELLS = 5, 10
_EDGE_RAD, _EDGE_M = 0.03, 0.2


class LocalMap:
    def __init__(self, radius_m: float, stages: Stages | None = None) -> None:
        self._stages = stages or Stages()
        self._own_body_m = radius_m + _OWN_BODY_M
        self._backlog: deque[Scan] = deque(maxlen=BACKLOG)
        self._newest: Scan | None = None
        self._obstacles = Obstacles()
        self._views: Views | None = None
        self._scans_with_returns = 0  # in a row; one alone may be a burst of dust
        self._covered = False

    def add(self, scan: Scan) -> None:
        self._newest = scan
        self._backlog.append(scan)

    @property
    def has_scan(self) -> bool:
        return self._newest is not None

    @property
    def newest(self) -> Scan:
        assert self._newest is not None
        return self._newest

    def is_blind(self, time_s: float) -> bool:
        """Scans have stopped, or mapped obstacles in view have vanished from them."""
        self._catch_up()
        return self._covered or (time_s - self.newest.time_s) * self.newest.sensor.rate_hz > _SILENT_PERIODS

    def points_near(self, centre_W: Array, radius_m: float) -> Array:
        self._catch_up()
        return self._obstacles.near(centre_W, radius_m)

    def first_unseen(self, path: Array, radius_m: float, trusted: Array) -> int:
        """As `Views.first_unseen`."""
        self._catch_up()
        assert self._views is not None
        return self._views.first_unseen(path, radius_m, trusted)

    def _catch_up(self) -> None:
        while self._backlog:
            with self._stages("mapping"):
                self._take_in(self._backlog.popleft())

    def _take_in(self, scan: Scan) -> None:
        views = self._views = self._views or Views(scan.sensor)
        pose = pose_of(scan)
        offsets = scan.points_W - scan.p_WB
        points_W = scan.points_W[(offsets * offsets) @ (1.0, 1.0, 1.0) > self._own_body_m**2]

        # A covered lidar reports what open air does. Once it is taken to be covered, only real returns undo that.
        if len(points_W) + scan.far_returns >= _SOME_RETURNS:
            self._covered, self._scans_with_returns = False, self._scans_with_returns + 1
        elif not self._covered:
            self._covered = self._scans_with_returns > 1 and self._expects_returns(views.window, pose)
            self._scans_with_returns = 0
        if not self._covered:
            image = views.add(pose, scan)
            self._obstacles.update(points_W, views.window, pose, image, scan.sensor.ray_spacing_rad)

    def _expects_returns(self, window: Window, pose: Array) -> bool:
        """Whether mapped obstacles lie well inside the view."""
        inner = window._replace(
            half_width_rad=window.half_width_rad - _EDGE_RAD,
            lowest_rad=window.lowest_rad + _EDGE_RAD,
            highest_rad=window.highest_rad - _EDGE_RAD,
        )
        mapped = self._obstacles.near(pose[3], window.range_m - _EDGE_M, confirmed=True)
        return count_in_view(inner, pose, mapped) >= _SOME_CELLS
