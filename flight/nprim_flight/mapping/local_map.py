"""The rolling local map of obstacles and of free space."""

import math
from collections import deque

import numpy as np

from nprim_flight.core.clock import TIME_TOLERANCE_S
from nprim_flight.mapping.false_returns import FalseReturnFilter
from nprim_flight.mapping.field_of_view import FieldOfView, axes_in, count_in_view, sensor_pose
from nprim_flight.mapping.movers.departure import may_have_left
from nprim_flight.mapping.movers.occlusions import hidden_places
from nprim_flight.mapping.movers.overlay import with_returns
from nprim_flight.mapping.movers.tracker import MoverTracker
from nprim_flight.mapping.movers.trails import Trails
from nprim_flight.mapping.nearest import Space
from nprim_flight.mapping.obstacles import KEPT_WITHIN_M, PER_RETURN, Obstacles
from nprim_flight.mapping.range_image import denoise
from nprim_flight.mapping.views import Seen, Views, seen_along
from nprim_models.core.blocks import NO_BLOCKS, NO_PLANES, Blocks, as_columns, columns, points_within, squared_length
from nprim_models.core.compiling import compiled
from nprim_models.core.geometry import Array, columns_of, plus, rotate, row_of, store_row, unrotate, vector_at
from nprim_models.core.simd import SIMD_WIDTH, count_of, save, where
from nprim_models.core.stages import Stages
from nprim_models.errors import NprimError
from nprim_models.planners.tracks import NO_TRACKS, Tracks
from nprim_models.scan import Scan, Sensor

BACKLOG = 64  # scans; only a planner that never uses the map lets them pile up
_OWN_BODY_M = 0.02  # beyond the radius: range noise on returns from the arms
_SILENT_PERIODS = 3  # without a scan for this many periods, the sensor counts as blind
_SOME_RETURNS = 5  # a scan with fewer counts as empty
_SOME_CELLS = 10  # with this many mapped obstacle points in view, an empty scan means that the sensor is covered
_EDGE_RAD = 0.03  # points this near the upper, lower or side edges of the view are not expected to return
_EDGE_M = 0.2  # nor are points this near the end of its range


class LocalMap:
    """Decides which scans to believe, and integrates them only when it is next queried."""

    def __init__(self, radius_m: float, stages: Stages | None = None) -> None:
        self._stages = stages or Stages()
        self._own_body_m = radius_m + _OWN_BODY_M
        self._backlog: deque[Scan] = deque(maxlen=BACKLOG)
        self._newest: Scan | None = None
        self._sensor: Sensor | None = None
        self._silent_s = math.inf  # from when no scan has come for too long
        self._scans_with_returns = 0  # in a row; one alone may be a burst of dust
        self._covered = False
        self._last: tuple[Array, Array] | None = None  # the pose and the believed returns of the last scan
        self._blocks = NO_BLOCKS
        self._overlay: tuple[Array, Array, Array] | None = None  # what `with_returns` has yet to add to those

    def add(self, scan: Scan) -> None:
        """Queue a scan. One whose pose holds NaN or infinity is ignored."""
        if not math.isfinite(sum(scan.p_WB.tolist() + scan.R_WB.ravel().tolist())):
            return
        self._newest, self._silent_s = scan, scan.time_s + _SILENT_PERIODS / scan.sensor.rate_hz
        self._backlog.append(scan)

    @property
    def has_scan(self) -> bool:
        return self._newest is not None

    @property
    def newest(self) -> Scan:
        assert self._newest is not None
        return self._newest

    @property
    def blocks(self) -> Blocks:
        """The mapped obstacle points and the movers' newest returns, in the layout that compiled queries take."""
        self._catch_up()
        if self._overlay:
            blocks = self._obstacles.blocks
            self._blocks, self._overlay = blocks._replace(used=with_returns(blocks, *self._overlay, PER_RETURN)), None
        return self._blocks

    @property
    def tracks(self) -> Tracks:
        """The obstacles that move, as of the newest scan."""
        self._catch_up()
        return NO_TRACKS if self._sensor is None else self._movers.tracks

    def hidden_places(self, within_m: float) -> Array:
        """Return the places (n, 2) just behind the newest scan's occlusion edges, out to this range."""
        self._catch_up()
        return hidden_places(self._movers.history, self._movers.scan, within_m)

    def space(self, fence: Array) -> Space:
        """Return the map without the movers, within a fence with these corners (2, 3), as `nearest` takes it."""
        self._catch_up()
        blocks, index = self._obstacles.blocks, self._obstacles.index
        return Space(blocks.origin_W, blocks.points, index.directory, index.bricks, fence)

    def is_blind(self, time_s: float) -> bool:
        """Return whether scans have stopped, or mapped obstacles in view have vanished from them."""
        self._catch_up()
        return self._covered or time_s > self._silent_s + TIME_TOLERANCE_S

    def points_near(self, centre_W: Array, radius_m: float) -> Array:
        """Return the mapped obstacle points (n, 3) within this distance of the centre."""
        return points_within(self.blocks, np.ascontiguousarray(centre_W, float), float(radius_m), NO_PLANES, 0.0)

    @property
    def seen(self) -> Seen:
        """The space that has been seen to be free, as `is_seen` takes it."""
        self._catch_up()
        return self._views.seen

    def first_unseen(
        self,
        path: Array,
        radius_m: float,
        trusted: Array,
        aside_m: float = 0.0,
        above_m: float = 0.0,
        since_s: float = -math.inf,
    ) -> int:
        """See `Views.first_unseen`."""
        self._catch_up()
        return self._views.first_unseen(path, radius_m, trusted, aside_m, above_m, since_s)

    def seen_along(self, origin_W: Array, rays_W: Array, distances_m: Array, radius_m: float, above_m: float) -> Array:
        """See `views.seen_along`."""
        return seen_along(self.seen, origin_W, rays_W, distances_m, radius_m, above_m)

    def set_up(self, sensor: Sensor) -> None:
        """Allocate the map for the sensor that all scans come from. An early call spares the first scan the delay."""
        if self._sensor is not None:
            if sensor is not self._sensor and sensor != self._sensor:
                raise NprimError("a map takes all its scans from one sensor")
            return
        self._sensor, self._rays = sensor, sensor.rows * sensor.columns
        # Space in which no obstacle would be kept must not count as seen.
        self._field_of_view = FieldOfView.of(sensor)._replace(range_m=min(sensor.range_m, KEPT_WITHIN_M))
        self._mount = sensor_pose(*sensor.pose(np.eye(3), np.zeros(3)))
        self._false_returns = FalseReturnFilter(self._field_of_view)
        self._imaged = self._field_of_view.with_fringe(sensor.spec.fringe_deg)
        self._views, self._obstacles = Views(self._imaged), Obstacles(self._imaged, sensor.ray_spacing_rad)
        self._movers, self._trails = MoverTracker(sensor, self._imaged), Trails()

    def _catch_up(self) -> None:
        while self._backlog:
            with self._stages("mapping"):
                self._take_in(self._backlog.popleft())

    def _take_in(self, scan: Scan) -> None:
        self.set_up(scan.sensor)
        pose, returns_S, outside_S, returns, outside = _classify_returns(
            scan.points_S, scan.R_WB, scan.p_WB, self._mount, self._field_of_view.blind_m, self._own_body_m
        )
        false, in_air = self._false_returns.find(outside_S, pose)
        if len(false):  # those beside a surface still block the view, in case they are real
            returns_S[:, false[:in_air]] = outside_S[:, false] = np.nan
            outside -= len(false)
        # A covered lidar reports what open air does. Once it is taken to be covered, only real returns undo that.
        if outside + scan.far_returns >= _SOME_RETURNS:
            self._covered, self._scans_with_returns = False, self._scans_with_returns + 1
        elif not self._covered:
            self._covered = self._scans_with_returns > 1 and self._expects_returns(pose)
            self._scans_with_returns = 0
        if not self._covered:
            is_blocked = scan.missed_S is not None and returns + len(scan.missed_S) < self._rays
            image = self._views.add(scan.time_s, pose, returns_S, scan.missed_S if is_blocked else None)
            self._last = pose, outside_S.copy()
            swept, resting_W = self._movers.update(scan, pose, outside_S, image)
            self._trails.erase(self._obstacles.blocks, swept, self._movers.history, self._movers.scan)
            if len(resting_W):
                self._obstacles.add(resting_W)
            if noise_m := scan.sensor.spec.range_noise_m:
                denoise(outside_S, self._imaged, noise_m)
            self._obstacles.update(outside_S, pose, image)
            self._blocks = self._obstacles.blocks
            self._overlay = (*self._last, outside_S) if len(self._movers.tracks.ids) else None

    def _expects_returns(self, pose: Array) -> bool:
        """Whether obstacles that returned more than once lie well inside the view, and cannot just have left it."""
        fov = self._field_of_view
        inner = fov._replace(
            half_width_rad=fov.half_width_rad - _EDGE_RAD,
            lowest_rad=fov.lowest_rad + _EDGE_RAD,
            highest_rad=fov.highest_rad - _EDGE_RAD,
        )
        mapped = points_within(self._obstacles.blocks, pose[3], fov.range_m - _EDGE_M, NO_PLANES, PER_RETURN)
        if count_in_view(inner, pose, mapped) < _SOME_CELLS:
            return False
        assert self._last is not None
        last_pose, returns_S = self._last
        return not may_have_left(fov, pose, returns_S.T[np.isfinite(returns_S[0])] @ last_pose[:3] + last_pose[3])


@compiled
def _classify_returns(
    points_S: Array, R_WB: Array, p_WB: Array, mount: Array, blind_m: float, own_body_m: float
) -> tuple[Array, Array, Array, int, int]:
    """Separate the returns from obstacles from those of the aircraft's own body.

    Returns the sensor's pose, all points as columns, the same with NaN for those that are not from beyond the body,
    the number of valid returns, and the number from beyond the body.
    """
    pose = np.empty((4, 3))
    for row in range(4):
        store_row(
            pose, row, plus(rotate(columns_of(R_WB), row_of(mount, row)), 1.0 if row == 3 else 0.0, vector_at(p_WB, 0))
        )
    returns_S, returns, outside = as_columns(points_S, (0.0, 0.0, 0.0)), 0, 0
    outside_S, from_body = np.empty_like(returns_S), unrotate(axes_in(mount), row_of(mount, 3))
    for first in range(0, len(points_S), SIMD_WIDTH):
        x, y, z = vectors = columns(returns_S, first)
        is_real = (squared_length(vectors) >= blind_m**2) & (squared_length(vectors) < np.inf)
        is_outside = is_real & (squared_length((x + from_body[0], y + from_body[1], z + from_body[2])) > own_body_m**2)
        returns, outside = returns + count_of(is_real), outside + count_of(is_outside)
        for axis, part in enumerate(vectors):
            save(outside_S, (axis, first), where(is_outside, part, np.nan))
    return pose, returns_S, outside_S, returns, outside
