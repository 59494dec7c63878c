"""The standard messages that we publish, as the nested dicts that the agent takes."""

from typing import Any

import numpy as np

from nprim_models.core.geometry import Array

ODOMETRY, CLOUD, IMAGE = "nav_msgs/Odometry", "sensor_msgs/PointCloud2", "sensor_msgs/Image"
POSE, PATH = "geometry_msgs/PoseStamped", "nav_msgs/Path"
R_SO = np.array([[0.0, 0.0, 1.0], [-1.0, 0.0, 0.0], [0.0, -1.0, 0.0]])  # optical: z ahead, x right, y down
_FLOAT32 = 7

Fields = dict[str, Any]


def stamp(time_ns: int) -> Fields:
    return {"secs": time_ns // 10**9, "nsecs": time_ns % 10**9}


def stamped(time_ns: int, fields: Fields) -> Fields:
    return {"header": {"stamp": stamp(time_ns), "frame_id": "world"}, **fields}


def _named(values: Array) -> Fields:
    return dict(zip("xyzw", values.tolist(), strict=False))


def pose(R: Array, position: Array) -> Fields:
    from scipy.spatial.transform import Rotation  # slow to load, and most runs have no ROS node

    return {
        "pose": {
            "position": _named(position),
            "orientation": _named(Rotation.from_matrix(R, assume_valid=True).as_quat()),
        }
    }


def odometry(R_WB: Array, position: Array, velocity_W: Array) -> Fields:
    """Against the message's own definition, all four planners read the twist in the world's frame."""
    return {"pose": pose(R_WB, position), "twist": {"twist": {"linear": _named(velocity_W)}}}


def cloud(points: Array) -> Fields:
    names = ("x", "y", "z", "intensity")
    fields = [{"name": name, "offset": 4 * i, "datatype": _FLOAT32, "count": 1} for i, name in enumerate(names)]
    data = np.column_stack([points, np.ones(len(points))]).astype("<f4").tobytes()
    layout = {"height": 1, "width": len(points), "point_step": 16, "row_step": len(data), "is_dense": True}
    return {"fields": fields, "data": data, **layout}


def image(depth_m: Array) -> Fields:
    rows, columns = depth_m.shape
    data = depth_m.astype("<f4").tobytes()
    return {"height": rows, "width": columns, "encoding": "32FC1", "step": 4 * columns, "data": data}


def motion_of(command: Fields) -> Array:
    """(3, 3), from either kind of PositionCommand."""
    return np.array([[command[part][axis] for axis in "xyz"] for part in ("position", "velocity", "acceleration")])
