"""A multirotor as links and rotors, which is how Gazebo flies it. Its `airframe` is the native twin.

The body frame has its origin at the centre of mass, and its axes forward, left and up.
"""

import math
from typing import Literal

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat

from nprim_flight.core.airframe import GRAVITY_MPS2, Airframe
from nprim_models.core.geometry import Array, Vector
from nprim_models.core.settings import Settings

Pose = tuple[float, float, float, float, float, float]  # as in SDF: x, y, z, roll, pitch and yaw

NO_POSE = (0.0,) * 6
_ROTOR_MASS_SHARE = 0.002  # of an `Airframe`'s mass, in each of the rotors that it is given
_ROTOR_INERTIA_SHARE = 1e-4  # likewise
_TOP_RADPS = 1000.0  # of those rotors; only the thrust there matters
_HULL_SHARES = (1.2, 1.2, 1.0)  # of an `Airframe`'s radius: the sides of a box that just fits in its sphere


class Shape(Settings):
    """A collision shape, in the frame of its link."""

    kind: Literal["box", "cylinder", "sphere"] = "box"
    size_m: Vector  # of the box that holds it
    pose: Pose = NO_POSE


class Link(Settings):
    """A rigid part. Its frame is at its own centre of mass."""

    pose: Pose = NO_POSE  # in the body frame
    mass_kg: PositiveFloat
    inertia_kgm2: tuple[Vector, Vector, Vector]
    shapes: tuple[Shape, ...] = ()


class Rotor(Link):
    """A link that spins about its z axis, with the settings of Gazebo's MulticopterMotorModel."""

    spin: Literal[-1, 1]  # +1 is anticlockwise, seen from above
    top_radps: PositiveFloat
    thrust_n_per_radps2: PositiveFloat
    torque_per_thrust_m: PositiveFloat
    lags_s: tuple[PositiveFloat, PositiveFloat]  # of its speed, as that rises and as it falls
    drag_n_per_mps_radps: NonNegativeFloat = 0.0
    rolling_nm_per_mps_radps: NonNegativeFloat = 0.0


class Imu(Settings):
    """Each pair is of the accelerometer, in m/s^2, and then of the gyroscope, in rad/s. The default is assumed."""

    position_m: Vector = (0.0, 0.0, 0.0)
    noise: tuple[Vector, Vector] = ((0.05,) * 3, (0.003,) * 3)  # standard deviations
    bias: tuple[Vector, Vector] = ((0.0,) * 3, (0.0,) * 3)


class Multirotor(Settings):
    """The links are fixed to one another. Results store this, so a flight needs no file of the user's."""

    name: str
    links: tuple[Link, ...] = Field(min_length=1)
    rotors: tuple[Rotor, ...] = Field(min_length=4)
    radius_m: float  # of the sphere that holds it, whatever the rotors' angles
    imu: Imu = Imu()

    @classmethod
    def of(cls, airframe: Airframe) -> "Multirotor":
        """Return the quadrotor in X form whose twin is this airframe."""
        lever_m, mass_kg = airframe.arm_m / math.sqrt(2), _ROTOR_MASS_SHARE * airframe.mass_kg
        inertia = np.array(airframe.inertia_kgm2)
        mass_kg = min(mass_kg, inertia.min() / (80 * lever_m**2))  # so that the hull keeps most of the inertia
        own = _ROTOR_INERTIA_SHARE * inertia.min() * np.eye(3)
        hover_radps = _TOP_RADPS / math.sqrt(airframe.thrust_to_weight)
        rotors = [
            Rotor(
                pose=(forward * lever_m, left * lever_m, 0.0, 0.0, 0.0, 0.0),
                mass_kg=mass_kg,
                inertia_kgm2=own.tolist(),
                spin=-forward * left,
                top_radps=_TOP_RADPS,
                thrust_n_per_radps2=airframe.max_thrust_n / 4 / _TOP_RADPS**2,
                torque_per_thrust_m=airframe.yaw_torque_per_thrust_m,
                lags_s=(airframe.motor_lag_s,) * 2,
                drag_n_per_mps_radps=airframe.drag_per_s * airframe.mass_kg / (4 * hover_radps),
            )
            for forward, left in ((1, 1), (-1, 1), (-1, -1), (1, -1))
        ]
        hull = Link(
            mass_kg=airframe.mass_kg - 4 * mass_kg,
            inertia_kgm2=(np.diag(inertia - 4 * mass_kg * lever_m**2 * np.array([1, 1, 2])) - 4 * own).tolist(),
            shapes=(Shape(size_m=tuple(share * airframe.radius_m for share in _HULL_SHARES)),),
        )
        return cls(name="quadrotor", links=(hull,), rotors=tuple(rotors), radius_m=airframe.radius_m)

    @property
    def mass_kg(self) -> float:
        return sum(link.mass_kg for link in (*self.links, *self.rotors))

    @property
    def rest_m(self) -> float:
        """The height of its centre when it stands level on its lowest shape."""
        depths_m = [
            np.abs(pose[2, :3]) @ shape.size_m / 2 - pose[2, 3]
            for link in (*self.links, *self.rotors)
            for shape in link.shapes
            for pose in [matrix_of_pose(link.pose) @ matrix_of_pose(shape.pose)]
        ]
        return float(max(depths_m, default=0.0))

    @property
    def effects(self) -> Array:
        """(4, rotors) The upward force and the torque that one newton of each rotor's thrust gives."""
        poses = np.array([matrix_of_pose(rotor.pose) for rotor in self.rotors])
        axes, reactions_m = poses[:, :3, 2], np.array([-one.spin * one.torque_per_thrust_m for one in self.rotors])
        return np.vstack([axes[:, 2], (np.cross(poses[:, :3, 3], axes) + reactions_m[:, None] * axes).T])

    @property
    def top_thrusts_n(self) -> Array:
        return np.array([rotor.thrust_n_per_radps2 * rotor.top_radps**2 for rotor in self.rotors])

    @property
    def hover_thrusts_n(self) -> Array:
        return np.linalg.pinv(self.effects)[:, 0] * self.mass_kg * GRAVITY_MPS2

    @property
    def airframe(self) -> Airframe:
        """Its twin: a quadrotor in X form, with one motor lag and the same drag in every direction."""
        inertia, rotors = np.zeros((3, 3)), self.rotors
        for link in (*self.links, *rotors):
            turn, offset = (pose := matrix_of_pose(link.pose))[:3, :3], pose[:3, 3]
            inertia += turn @ link.inertia_kgm2 @ turn.T
            inertia += link.mass_kg * (offset @ offset * np.eye(3) - np.outer(offset, offset))
        hover_radps = np.sqrt(self.hover_thrusts_n / [rotor.thrust_n_per_radps2 for rotor in rotors])
        values = {
            "radius_m": self.radius_m,
            "mass_kg": self.mass_kg,
            "inertia_kgm2": inertia.diagonal(),
            "arm_m": np.mean([math.hypot(*rotor.pose[:2]) for rotor in rotors]),
            "thrust_to_weight": (self.top_thrusts_n / self.hover_thrusts_n).min(),  # until the first rotor saturates
            "yaw_torque_per_thrust_m": np.abs(self.effects[3]).mean(),
            "motor_lag_s": np.mean([rotor.lags_s for rotor in rotors]),
            "drag_per_s": hover_radps @ [rotor.drag_n_per_mps_radps for rotor in rotors] / self.mass_kg,
        }
        return Airframe(**{key: np.round(value, 9).tolist() for key, value in values.items()})

    def weighing(self, mass_kg: float) -> "Multirotor":
        """Return it with this mass. More is a load at the centre, and less comes off the fixed links."""
        if math.isclose(load_kg := mass_kg - self.mass_kg, 0.0, abs_tol=1e-6):
            return self
        if load_kg > 0:
            links = [*self.links, Link(mass_kg=load_kg, inertia_kgm2=(1e-7 * np.eye(3)).tolist())]
        else:
            factor = 1 + load_kg / sum(link.mass_kg for link in self.links)
            links = [link.model_copy(update={"mass_kg": link.mass_kg * factor}) for link in self.links]
        return self.model_copy(update={"links": tuple(links)})


def matrix_of_pose(pose: Pose) -> Array:
    from scipy.spatial.transform import Rotation  # slow to load, and most flights have no model

    matrix = np.eye(4)
    matrix[:3, :3], matrix[:3, 3] = Rotation.from_euler("xyz", pose[3:]).as_matrix(), pose[:3]
    return matrix


def pose_of_matrix(matrix: Array) -> Pose:
    from scipy.spatial.transform import Rotation

    angles = Rotation.from_matrix(matrix[:3, :3]).as_euler("xyz", suppress_warnings=True)
    return tuple((np.round([*matrix[:3, 3], *angles], 12) + 0.0).tolist())
