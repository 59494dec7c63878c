"""One drone's rigid body in Gazebo, read and driven in our own arrays."""

from typing import Any

import gz.sim
from gz.math import Pose3d, Quaterniond, Vector3d

from nprim_flight.core.airframe import (
    ATTITUDE_WXYZ,
    BODY_RATE,
    GRAVITY_MPS2,
    POSITION_XYZ,
    VELOCITY_XYZ,
)
from nprim_models.core.geometry import Array
from nprim_sim_workers.backends.gazebo import sdf
from nprim_sim_workers.core.time_step import STEP_S


class Body:
    def __init__(self, ecm: Any, name: str) -> None:
        self._ecm = ecm
        self._model = gz.sim.Model(gz.sim.World(gz.sim.world_entity(ecm)).model_by_name(ecm, name))
        self._link = gz.sim.Link(self._model.link_by_name(ecm, sdf.LINK))
        self._link.enable_velocity_checks(ecm, True)
        self._attitude = Quaterniond()

    def read(self) -> list[float]:
        ecm = self._ecm
        pose, v = self._link.world_pose(ecm), self._link.world_linear_velocity(ecm)
        p, q = pose.pos(), pose.rot()
        w = q.rotate_vector_reverse(self._link.world_angular_velocity(ecm))
        self._attitude = Quaterniond(q)
        return [p.x(), p.y(), p.z(), v.x(), v.y(), v.z(), q.w(), q.x(), q.y(), q.z(), w.x(), w.y(), w.z()]

    def apply_wrench(self, wrench: list[float]) -> None:
        """Apply a force in the world's frame, and a torque in the body's as it was last read, for one step."""
        torque_W = self._attitude.rotate_vector(Vector3d(*wrench[3:]))
        self._link.add_world_wrench(self._ecm, Vector3d(*wrench[:3]), torque_W)

    def teleport(self, state: Array) -> None:
        """Set the pose and velocity such that the coming step ends in this state."""
        ecm, attitude = self._ecm, Quaterniond(*state[ATTITUDE_WXYZ])
        velocity = Vector3d(*state[VELOCITY_XYZ])
        self._model.set_world_pose_cmd(ecm, Pose3d(Vector3d(*state[POSITION_XYZ]) - velocity * STEP_S, attitude))
        before_falling = velocity + Vector3d(0, 0, GRAVITY_MPS2 * STEP_S)
        self._link.set_linear_velocity(ecm, attitude.rotate_vector_reverse(before_falling))
        self._link.set_angular_velocity(ecm, Vector3d(*state[BODY_RATE : BODY_RATE + 3]))
