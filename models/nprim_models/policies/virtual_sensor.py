"""Resamples a scan to the sensor that a network was trained with, so that it can fly with another one."""

import numpy as np

from nprim_models.core.compiling import compiled
from nprim_models.core.geometry import Array
from nprim_models.policies.metadata import MID360_MOUNT, Mount
from nprim_models.scan import Scan, Sensor

_LARGEST_VIEW = Sensor()  # 90 x 60 degrees and 6 m, level: about what the aircraft's tilted Mid-360 covers ahead


def mounts_for(trained: Sensor) -> tuple[Mount, ...]:
    """The mounts with which a network may fly an aircraft, given the sensor that it was trained with.

    A Mid-360 stands in for a grid or a camera only if it covers that sensor's view. Otherwise the network would take
    what the lidar cannot see for free space.
    """
    own = Mount(kind=trained.kind, tilt_deg=(trained.mount_tilt_deg, trained.mount_tilt_deg))
    if trained.range_m > _LARGEST_VIEW.range_m:
        return ()
    if trained.kind == MID360_MOUNT.kind:
        lowest_deg, highest_deg = MID360_MOUNT.tilt_deg
        return (own,) if lowest_deg <= trained.mount_tilt_deg <= highest_deg else ()
    width_deg, *elevations_deg = trained.view_deg
    steepest_deg = max(abs(trained.mount_tilt_deg + elevation_deg) for elevation_deg in elevations_deg)
    is_covered = width_deg <= _LARGEST_VIEW.horizontal_deg and steepest_deg <= _LARGEST_VIEW.vertical_deg / 2
    return (own, MID360_MOUNT) if is_covered else (own,)


def as_seen_by(trained: Sensor, scan: Scan) -> Scan:
    """The scan that another sensor on the same body would have given, as far as this scan shows it.

    Points outside that sensor's range and field of view are dropped. If it has fixed rays, each ray keeps only its
    nearest point, which gives the cloud the density that the network knows.
    """
    if scan.sensor == trained:
        return scan
    R_WS, p_WS = trained.pose(scan.R_WB, scan.p_WB)
    points_S = (scan.points_W - p_WS) @ R_WS
    x, y, z = points_S.T
    ranges_m = np.sqrt(x * x + y * y + z * z)
    kept = np.flatnonzero((trained.blind_m <= ranges_m) & (ranges_m <= trained.range_m))
    if trained.spec.view_deg is None:  # otherwise the hardware sets its rays, and no grid describes them
        rays = _nearest_rays(trained, points_S[kept])
        kept = kept[_nearest_of_each(rays, ranges_m[kept], trained.columns * trained.rows)]
    return Scan(trained, scan.time_s, scan.R_WB, scan.p_WB, points_S[kept], np.full(len(kept), scan.time_s))


@compiled
def _nearest_of_each(rays: Array, ranges_m: Array, count: int) -> Array:
    """Return the index of the nearest point of each ray that has one."""
    nearest = np.full(count, -1)
    for i, ray in enumerate(rays):
        if ray >= 0 and (nearest[ray] < 0 or ranges_m[i] < ranges_m[nearest[ray]]):
            nearest[ray] = i
    return nearest[nearest >= 0]


def _nearest_rays(sensor: Sensor, points_S: Array) -> Array:
    """For each point, the index in `sensor.rays_S` of the ray nearest to it, or -1 if it is out of view."""
    x, y, z = points_S.T
    size = np.array([[sensor.columns], [sensor.rows]])
    view_rad = np.radians([[sensor.horizontal_deg], [sensor.vertical_deg]])
    if sensor.spec.is_camera:
        offsets = np.array([y, z]) / np.maximum(x, 1e-9) / (2 * np.tan(view_rad / 2)) * size
    else:
        offsets = np.array([np.arctan2(y, x), np.arctan2(z, np.hypot(x, y))]) / view_rad * (size - 1)
    column, row = cells = np.floor(offsets + size / 2)
    return np.where(((cells >= 0) & (cells < size)).all(axis=0), row * sensor.columns + column, -1).astype(int)
