"""The points of a ROS PointCloud2, and their times, which each driver writes in its own way."""

from typing import Any

import numpy as np

from nprim_flight.drivers.livox.packets import LOW_CONFIDENCE
from nprim_models.core.geometry import Array
from nprim_orchestrator.recordings.contents import Points, Unusable

LONGEST_CLOUD_S = 1.1  # from its first point to its last
_TIME_FIELDS = ("timestamp", "offset_time", "t", "time", "time_offset", "time_stamp", "timestamps", "stamp")
_UNITS_S = (1.0, 1e-3, 1e-6, 1e-9)  # only one of them makes a cloud last from about a millisecond to a second
_TYPES = dict(enumerate(("i1", "u1", "i2", "u2", "i4", "u4", "f4", "f8", "i8", "u8"), 1))  # by PointField's numbers
_COARSEST_S = 0.002  # the step of a time's floating-point type: at 2 rad/s it moves a point 10 m away by 0.04 m


def returns_of(rows: Array) -> tuple[Array, Array]:
    """Return the points of records with x, y and z, less misses and doubtful ones; and which records those are."""
    with np.errstate(invalid="ignore"):  # a signalling NaN
        points_L = np.stack([rows[axis] for axis in "xyz"], axis=1, dtype=float)
        squares = np.einsum("ij,ij->i", points_L, points_L)
    is_return = (squares > 0) & (squares < np.inf)
    if "tag" in (rows.dtype.names or ()) and rows["tag"].dtype.kind in "iu":
        is_return &= rows["tag"] & LOW_CONFIDENCE == 0
    return points_L[is_return], is_return


def decode_cloud(topic: str, cloud: Any, stamp_s: float) -> Points | Unusable:
    """Decode a PointCloud2 whose header has this stamp. The unit and the origin of its times follow from their size."""
    fields = {field.name: field for field in cloud.fields}
    if not (time_field := next((name for name in _TIME_FIELDS if name in fields), None)):
        return Unusable(topic, f"has no time for each point, only the fields {', '.join(fields)}")
    if not fields.keys() >= set("xyz"):
        return Unusable(topic, f"has no x, y and z, only the fields {', '.join(fields)}")
    names, order = [name for name in ("x", "y", "z", "tag", time_field) if name in fields], "<>"[cloud.is_bigendian]
    formats = [order + _TYPES[fields[name].datatype] for name in names]
    layout = np.dtype({"names": names, "formats": formats, "offsets": [fields[name].offset for name in names]})
    row_step = cloud.row_step or cloud.width * cloud.point_step
    rows = np.ndarray((cloud.height, cloud.width), layout, cloud.data, 0, (row_step, cloud.point_step)).reshape(-1)
    points_L, is_return = returns_of(rows)
    with np.errstate(invalid="ignore"):
        times = rows[time_field][is_return].astype(float)
    points_L, times = points_L[np.isfinite(times)], times[np.isfinite(times)]
    if not len(times):
        return Points(topic, points_L, times)
    first, last = np.quantile(times, [0.02, 0.98], method="nearest").tolist()  # a few may be damaged
    unit_s = next((unit_s for unit_s in _UNITS_S if (last - first) * unit_s <= LONGEST_CLOUD_S), None)
    if unit_s is None:
        return Unusable(topic, f"has times in `{time_field}` that span {last - first:.3g}, which fits no unit")
    if first == last:
        return Unusable(topic, f"has the same time for every point in `{time_field}`")
    if layout[time_field].char == "f" and np.spacing(np.float32(abs(last))) * unit_s > _COARSEST_S:
        return Unusable(topic, f"has times in `{time_field}` that are too large for its single precision")
    first_s = first * unit_s
    if abs(first_s) <= min(LONGEST_CLOUD_S, abs(first_s - stamp_s)):
        return Points(topic, points_L, stamp_s + times * unit_s)
    return Points(topic, points_L, times * unit_s, stamp_s - float(times[times >= 2 * first - last].min()) * unit_s)
