"""From a recording to a levelled map and the lidar's trajectory in it."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from nprim_flight.estimation.odometry.health import STARTING, OdometryHealth, Quality
from nprim_models.core.geometry import Array
from nprim_models.errors import InputError
from nprim_orchestrator.maps.gyroscope_check import GyroscopeCheck
from nprim_orchestrator.maps.visibility import RANGE_M, Views
from nprim_orchestrator.maps.voxel_means import FINEST_M, MEAN, VoxelMeans
from nprim_orchestrator.recordings.inspection import Inspected
from nprim_orchestrator.recordings.playback import NEAREST_M, play

_SETTLING_SCANS = 4  # are left out of the map, since the velocity that deskews them is not yet known
_FEWEST_POINTS = 1000  # of a map
_BRIEF_SCANS = 10  # two stretches of poor odometry with no more between them are reported as one
_MAX_STRETCHES = 8  # that are listed


class SiteMap(NamedTuple):
    """A map in frame W: z is up, the origin is where the lidar started, and x is the way that it faced.

    Attributes:
        points_W: (n, 3) One for each voxel.
        times_s: (m,) Of each scan's end, on the lidar's clock.
        positions_W: (m, 3) The lidar's, at those times.
        attitudes_xyzw: (m, 4) Likewise.
        is_poor: (m,) Whether the odometry was poor or lost then.
        notes: On whatever may be wrong with the map.
    """

    points_W: Array
    times_s: Array
    positions_W: Array
    attitudes_xyzw: Array
    is_poor: Array
    notes: list[str]

    @property
    def length_m(self) -> float:
        """The length of the trajectory."""
        return float(np.linalg.norm(np.diff(self.positions_W, axis=0), axis=1).sum())


def build_map(recording: Inspected, show: Callable[[float], None]) -> SiteMap:
    """Run the odometry through a recording, and gather its scans. `show` is called with the share that is done."""
    voxels, views, poses, healths = VoxelMeans(), Views(), list[Array](), list[OdometryHealth]()
    R_WM, stamps_s, gyroscope = np.eye(3), recording.readings[:, 0].copy(), GyroscopeCheck(recording.readings)
    for estimate, scan_M in play(recording):
        show(int(np.searchsorted(stamps_s, estimate.pose.time_s)) / len(stamps_s))
        if gyroscope.add(estimate) and gyroscope.disagrees():
            break
        poses.append(np.array([estimate.pose.time_s, *estimate.p_ML, *estimate.R_ML.flat]))
        healths.append(OdometryHealth() if estimate.health.cause == STARTING else estimate.health)
        if healths[-1].quality == Quality.LOST:
            continue
        R_WM = estimate.R_WM
        if len(poses) > _SETTLING_SCANS and len(scan_M):
            offsets = scan_M - estimate.p_ML
            level_m2 = offsets[:, 0] ** 2 + offsets[:, 1] ** 2  # so that the carrier's legs are left out too
            is_mapped = (level_m2 > NEAREST_M**2) & (level_m2 + offsets[:, 2] ** 2 < RANGE_M**2)
            voxels.add(scan_M.compress(is_mapped, axis=0), len(views))
            views.add(scan_M, estimate.R_ML, estimate.p_ML)
    if gyroscope.disagrees():
        raise InputError(
            f"{recording.path}: the IMU's gyroscope does not turn as the points do, so it has another clock, other "
            "axes, or degrees a second for its unit; use the lidar's own IMU, and set no rotation in its driver"
        )
    if len(rows := voxels.rows) < _FEWEST_POINTS:
        raise InputError(f"{recording.path}: the lidar saw next to nothing from {NEAREST_M:g} to {RANGE_M:g} m away")
    notes = [f"the site is so large that its voxels are {voxels.cell_m:g} m"] * (voxels.cell_m > FINEST_M)
    del voxels
    points_M, (times_s, places_M, R_ML) = rows[~views.are_trails(rows), MEAN], np.split(np.array(poses), [1, 4], axis=1)
    positions_W, times_s = (places_M - places_M[0]) @ R_WM.T, times_s[:, 0]
    return SiteMap(
        (points_M - np.float32(places_M[0])) @ np.float32(R_WM.T),
        times_s,
        positions_W,
        Rotation.from_matrix(R_WM @ R_ML.reshape(-1, 3, 3)).as_quat(),
        np.array([health.quality >= Quality.POOR for health in healths]),
        [*recording.notes, *_poor_stretches(healths, times_s - stamps_s[0], positions_W), *notes],
    )


def _poor_stretches(healths: list[OdometryHealth], elapsed_s: Array, positions_W: Array) -> list[str]:
    """Say where and why the odometry was poor or lost."""
    poor = np.flatnonzero([health.quality >= Quality.POOR for health in healths])
    lines = []
    for stretch in np.split(poor, np.flatnonzero(np.diff(poor) > _BRIEF_SCANS) + 1) if len(poor) else []:
        is_lost = any(healths[scan].quality == Quality.LOST for scan in stretch)
        causes = " and ".join(dict.fromkeys(healths[scan].cause for scan in stretch))
        (first, last), (x, y, _) = stretch[[0, -1]], positions_W[stretch[0]].round(0) + 0.0
        lines.append(
            f"the odometry was {'lost' if is_lost else 'poor'} from {elapsed_s[first]:.1f} to {elapsed_s[last]:.1f} s "
            f"into the recording, from ({x:.0f}, {y:.0f}) on, because of {causes}; "
            + (
                "those scans were left out, and what follows may be misplaced"
                if is_lost
                else "the map may be bent there"
            )
        )
    more = [f"the odometry was poor in {len(lines) - _MAX_STRETCHES} more places"] * (len(lines) > _MAX_STRETCHES)
    return lines[:_MAX_STRETCHES] + more
