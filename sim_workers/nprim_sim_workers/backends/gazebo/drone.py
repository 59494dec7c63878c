"""One multirotor in Gazebo, read and driven in our own arrays."""

import uuid
from typing import Any

import gz.sim
from gz.math import Pose3d, Quaterniond, Vector3d
from gz.msgs.actuators_pb2 import Actuators
from gz.msgs.contacts_pb2 import Contacts
from gz.msgs.imu_pb2 import IMU

from nprim_flight.core.airframe import ATTITUDE_WXYZ, BODY_RATE, POSITION_XYZ, VELOCITY_XYZ
from nprim_models.core.geometry import Array
from nprim_sim_workers.backends.gazebo import drone_sdf, sdf
from nprim_sim_workers.backends.gazebo.feed import Feed
from nprim_sim_workers.backends.gazebo.lidar import LidarFeed, Sweep
from nprim_sim_workers.backends.gazebo.mixer import Mixer
from nprim_sim_workers.backends.gazebo.server import Server
from nprim_sim_workers.core.time_step import STEP_S
from nprim_sim_workers.vehicle.multirotor import Multirotor


class Drone:
    """Creating one takes a step of the server.

    Attributes:
        lidar: Its frames, if it has Gazebo's lidar.
        imu: Its readings, if the server has the IMU system.
        contacts: A message for each step in which it touches something.
    """

    def __init__(self, server: Server, multirotor: Multirotor, number: int, sweep: Sweep | None) -> None:
        self.name = name = f"drone_{uuid.uuid4().hex}"
        self._server, self._mixer, self._ecm = server, Mixer(multirotor), server.ecm
        server.create(drone_sdf.model(name, multirotor, number, sweep, server.has_imu, server.is_watched))
        server.step()
        self._model = server.model(name)
        self._link = gz.sim.Link(self._model.link_by_name(self._ecm, sdf.LINK))
        self._link.enable_velocity_checks(self._ecm, True)
        self._motors = server.node.advertise(f"/{name}/motors", Actuators)
        self.lidar = LidarFeed(server.node, f"/{name}/lidar", sweep) if sweep else None
        self.imu = Feed(server.node, f"/{name}/imu", IMU) if server.has_imu else None
        self.contacts = Feed(server.node, f"/{name}/contacts", Contacts)
        self.listen(True)

    def listen(self, wanted: bool) -> None:
        for feed in filter(None, (self.lidar, self.imu, self.contacts)):
            feed.listen(wanted)

    def read(self) -> list[float]:
        ecm = self._ecm
        pose, v = self._link.world_pose(ecm), self._link.world_linear_velocity(ecm)
        p, q = pose.pos(), pose.rot()
        w = q.rotate_vector_reverse(self._link.world_angular_velocity(ecm))
        return [p.x(), p.y(), p.z(), v.x(), v.y(), v.z(), q.w(), q.x(), q.y(), q.z(), w.x(), w.y(), w.z()]

    def command(self, command: Array) -> None:
        """Set the rotors' speeds. Within one process, the plugins have them when this returns."""
        self._motors.publish(Actuators(velocity=self._mixer.speeds_radps(command).tolist()))

    def push(self, force_W: Any) -> None:
        """Add an outside force for one step."""
        self._link.add_world_wrench(self._ecm, Vector3d(*force_W), Vector3d())

    def teleport(self, state: Array) -> None:
        """Set the pose and velocity such that the coming step ends in this state, if the rotors carry its weight."""
        ecm, attitude = self._ecm, Quaterniond(*state[ATTITUDE_WXYZ])
        velocity = Vector3d(*state[VELOCITY_XYZ])
        self._model.set_world_pose_cmd(ecm, Pose3d(Vector3d(*state[POSITION_XYZ]) - velocity * STEP_S, attitude))
        self._link.set_linear_velocity(ecm, attitude.rotate_vector_reverse(velocity))
        self._link.set_angular_velocity(ecm, Vector3d(*state[BODY_RATE : BODY_RATE + 3]))

    def remove(self) -> None:
        self.listen(False)
        self._server.remove(self.name)
