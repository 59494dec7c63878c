"""SDF's poses, as matrices (4, 4)."""

from typing import Any
from xml.etree.ElementTree import Element

import numpy as np
from scipy.spatial.transform import Rotation

from nprim_models.core.geometry import Array, matrix_of
from nprim_sim_workers.worlds.sdf.markup import numbers_of


def matrix(pose: Any) -> Array:
    """From a `gz.math.Pose3d`."""
    turn, result = pose.rot(), np.eye(4)
    result[:3, :3] = matrix_of(np.array([turn.w(), turn.x(), turn.y(), turn.z()]))
    result[:3, 3] = pose.x(), pose.y(), pose.z()
    return result


def resolved(entity: Any) -> Array:
    """That of sdformat's model, link, visual, collision or sensor, in the frame of its parent."""
    return matrix(entity.semantic_pose().resolve())


def written(parent: Element) -> Array:
    """That of an element's `<pose>`, for the elements of which sdformat has no object."""
    pose, result = parent.find("pose"), np.eye(4)
    if pose is not None and pose.get("rotation_format") == "quat_xyzw":
        values = numbers_of(parent, "pose", 0, 0, 0, 0, 0, 0, 1)
        turn = Rotation.from_quat(values[3:] if values[3:].any() else (0, 0, 0, 1))
    else:
        values = numbers_of(parent, "pose", 0, 0, 0, 0, 0, 0)
        turn = Rotation.from_euler("xyz", values[3:], degrees=pose is not None and pose.get("degrees") in ("true", "1"))
    result[:3, :3], result[:3, 3] = turn.as_matrix(), values[:3]
    return result
