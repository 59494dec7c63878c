"""What PX4's sensors would measure on our body, and what its motor outputs do to it."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from nprim_flight.core.airframe import (
    ATTITUDE,
    ATTITUDE_WXYZ,
    BODY_RATE,
    COMMAND_SIZE,
    POSITION,
    POSITION_XYZ,
    THRUST,
    TORQUE,
    VELOCITY_XYZ,
    Airframe,
)
from nprim_flight.core.frame_change import FrameChange
from nprim_flight.drivers.px4.frames import swap_attitude, swap_body, swap_world
from nprim_flight.drivers.px4.messages import Message
from nprim_models.core.geometry import Array, Vector, matrix_of
from nprim_sim_workers.core.time_step import STEP_S
from nprim_sim_workers.jobs.sitl_settings import Sitl
from nprim_sim_workers.sitl.body import Body
from nprim_sim_workers.sitl.outside_pose import OutsidePose
from nprim_sim_workers.sitl.setup import ORIGIN_M, place_deg
from nprim_sim_workers.vehicle.multirotor import Imu

# Forward and to the right, and +1 if it spins counter-clockwise, in PX4's order.
_ROTORS = np.array([(1, 1, 1), (-1, -1, 1), (1, -1, -1), (-1, 1, -1)], float)
_FIELD_GAUSS = np.array([0.013, 0.215, -0.43])  # east, north and up, at the origin
_IMU_NOISE = np.array(Imu().noise)
_FIELD_NOISE_GAUSS = 0.002  # the compass's; this and the next three are assumed standard deviations
_PRESSURE_NOISE_HPA = 0.01  # the barometer's
_GPS_NOISE_M = 0.05  # the GPS position's, which is as good as RTK
_GPS_NOISE_MPS = 0.05  # the GPS velocity's
_WANDER_S = 100.0  # the correlation time of a GPS receiver's slow error
_SLOW_STEPS = 4  # between readings of the compass and the barometer: 50 Hz
_GPS_STEPS = 20  # between fixes: 10 Hz
_IMU_ONLY = 0x3F  # HIL_SENSOR's `fields_updated` for the accelerometer and the gyroscope
_ALL_SENSORS = 0x1BFF  # and with the compass and the barometer too


class _Receiver(NamedTuple):
    wander_m: Vector  # the standard deviation of the slow error, east, north and up
    stated_m: tuple[float, float]  # the horizontal and vertical accuracy that it reports


_RECEIVERS = {"rtk": _Receiver((0.0, 0.0, 0.0), (0.3, 0.4)), "ordinary": _Receiver((1.0, 1.0, 2.0), (1.4, 2.0))}


def airframe_parameters(airframe: Airframe) -> dict[str, float]:
    """Return the PX4 parameters that describe this airframe. None of them is a controller's gain."""
    lever_m, parameters = airframe.arm_m / math.sqrt(2), {"MPC_THR_HOVER": round(1 / airframe.thrust_to_weight, 3)}
    for index, (forward, right, _) in enumerate(_ROTORS):
        parameters |= {f"CA_ROTOR{index}_PX": forward * lever_m, f"CA_ROTOR{index}_PY": right * lever_m}
    return parameters


def command_from(outputs: Sequence[float], airframe: Airframe) -> Array:
    """Turn PX4's four motor outputs, from 0 to 1, into the simulator's thrust and torque."""
    thrusts_n = np.clip(outputs[:4], 0.0, 1.0) * airframe.max_thrust_n / 4
    forward, right, spin = thrusts_n @ _ROTORS
    command, lever_m = np.zeros(COMMAND_SIZE), airframe.arm_m / math.sqrt(2)
    command[THRUST] = thrusts_n.sum()
    command[TORQUE : TORQUE + 3] = -lever_m * right, -lever_m * forward, -airframe.yaw_torque_per_thrust_m * spin
    return command


class Sensors:
    """The IMU, compass and barometer of one flight, with its GPS or its outside pose."""

    def __init__(self, sitl: Sitl, pose: OutsidePose | None, rng: np.random.Generator) -> None:
        self.pose, self._rng, self._gps = pose, rng, _RECEIVERS[sitl.gps]
        self._has_gps = sitl.pose == "gps"
        self._field_gauss = FrameChange(math.radians(sitl.compass_error_deg)).vectors(_FIELD_GAUSS)
        self._wander_m = np.zeros(3)  # only its change since PX4 set its origin matters

    def measure(self, time_s: float, body: Body) -> Iterator[Message]:
        """Yield this step's sensor messages. HIL_SENSOR comes last, since it is what moves PX4's clock."""
        state, step, stamp = body.state, round(time_s / STEP_S), {"time_usec": round(1e6 * time_s)}
        if self.pose and (reported := self.pose.step(state)) is not None:
            yield _vision(reported, self.pose.resets)
        if self._has_gps and step % _GPS_STEPS == 0:
            yield Message("HIL_GPS", stamp | self._fix(state))
        R_WB, noise = matrix_of(state[ATTITUDE:]), self._rng.standard_normal(10)
        force_B, rate_B = body.own_imu or (body.force_mps2 @ R_WB, state[BODY_RATE:]) + _IMU_NOISE * noise[:6].reshape(
            2, 3
        )
        readings = (
            *swap_body(force_B),
            *swap_body(rate_B),
            *swap_body(self._field_gauss @ R_WB + _FIELD_NOISE_GAUSS * noise[6:9]),
        )
        names = [axis + sensor for sensor in ("acc", "gyro", "mag") for axis in "xyz"]
        pressure_hpa = 1013.25 * (1 - 2.25577e-5 * (ORIGIN_M + state[POSITION + 2])) ** 5.25588
        air = {"abs_pressure": pressure_hpa + _PRESSURE_NOISE_HPA * noise[9], "temperature": 15.0}
        updated = {"fields_updated": _IMU_ONLY if step % _SLOW_STEPS else _ALL_SENSORS}
        yield Message("HIL_SENSOR", stamp | dict(zip(names, readings, strict=True)) | air | updated)

    def _fix(self, state: Array) -> dict[str, int]:
        rng, gps, kept = self._rng, self._gps, math.exp(-_GPS_STEPS * STEP_S / _WANDER_S)
        if any(gps.wander_m):
            self._wander_m = kept * self._wander_m + math.sqrt(1 - kept**2) * rng.normal(0.0, gps.wander_m)
        position = state[POSITION_XYZ] + self._wander_m + rng.normal(0.0, _GPS_NOISE_M, 3)
        north, east, down = 100 * np.array(swap_world(state[VELOCITY_XYZ] + rng.normal(0.0, _GPS_NOISE_MPS, 3)))
        latitude_deg, longitude_deg = place_deg(position)
        fields = {"lat": 1e7 * latitude_deg, "lon": 1e7 * longitude_deg, "alt": 1e3 * (ORIGIN_M + position[2])}
        fields |= {"vn": north, "ve": east, "vd": down, "vel": math.hypot(north, east), "cog": 65535}
        fields |= {"fix_type": 3, "eph": 100 * gps.stated_m[0], "epv": 100 * gps.stated_m[1], "satellites_visible": 14}
        return {name: round(value) for name, value in fields.items()}


def _vision(state: Array, resets: int) -> Message:
    turn = Rotation.from_quat(swap_attitude(state[ATTITUDE_WXYZ]), scalar_first=True)
    angles = dict(zip(("yaw", "pitch", "roll"), turn.as_euler("ZYX").tolist(), strict=True))
    place = dict(zip("xyz", swap_world(state[POSITION:]), strict=True))
    return Message(
        "VISION_POSITION_ESTIMATE", place | angles | {"covariance": [math.nan] * 21, "reset_counter": resets}
    )
