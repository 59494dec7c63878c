"""The odometry's process without its clock and sockets: from the lidar's datagrams to PX4's messages."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from nprim_flight.core.airframe import POSITION_XYZ, VELOCITY_XYZ
from nprim_flight.core.clock import ClockOffset
from nprim_flight.core.frame_change import FrameChange
from nprim_flight.drivers.livox.mount import mount_of
from nprim_flight.drivers.livox.packets import IMU, LAYOUTS, MILLIMETRES, POINTS_PER_PACKET, encode_packets
from nprim_flight.drivers.px4.external_vision import Origin, odometry_message
from nprim_flight.drivers.px4.frames import swap_yaw
from nprim_flight.drivers.px4.messages import Message
from nprim_flight.drivers.px4.telemetry import ARMED_FLAG
from nprim_flight.estimation.odometry.feed import add_packets, body_state
from nprim_flight.estimation.odometry.health import SILENT, OdometryHealth, Quality
from nprim_flight.estimation.odometry.odometry import Estimate, LidarOdometry
from nprim_flight.missions.aircraft import RealAircraft

_WAIT_S = 0.05  # for late point packets
_OWN_BODY_M = 0.2  # returns this far beyond the radius may be of the aircraft, since the lidar is off its centre
_SEND_S = 0.028  # between poses: every third poll. PX4's guide asks for 30 Hz
_SILENCE_S = 0.2  # without an IMU reading, after which the lidar is silent
_CLOCK_WINDOW_S = 1.0  # over which the offset of the lidar's clock is estimated
_MAX_AHEAD_S = 0.05  # by which a pose is carried on to the present
_SILENT = OdometryHealth(Quality.LOST, SILENT)


class OdometryService:
    """Runs the odometry of one aircraft, and says what to send to PX4.

    Args:
        aircraft: One with an `[odometry]` table.
        resets: The first count of resets, which should differ from that of an earlier run.

    Attributes:
        health: The odometry's.
    """

    def __init__(self, aircraft: RealAircraft, resets: int) -> None:
        assert aircraft.odometry is not None
        self.health = _SILENT
        self._mount = R_BL, p_BL = mount_of(aircraft.sensor, aircraft.lidar.yaw_deg)
        bias = aircraft.odometry.accelerometer_bias_mps2
        self._odometry = LidarOdometry(aircraft.radius_m + _OWN_BODY_M, _WAIT_S, bias, tuple(R_BL[0]))
        heading = FrameChange(swap_yaw(math.radians(aircraft.odometry.heading_deg)))
        self._to_east_north = FrameChange(shift_m=p_BL).then(heading)
        self._turn = np.kron(np.eye(3), heading.vectors(np.eye(3)).T)
        self._origin, self._clock = Origin(aircraft.odometry.origin_deg), ClockOffset(_CLOCK_WINDOW_S)
        self._estimate: Estimate | None = None
        self._resets, self._heard_s, self._sent_s = resets, -math.inf, -math.inf

    def step(self, now_s: float, datagrams: Sequence[bytes], from_px4: Iterable[Message]) -> list[Message]:
        """Take what has arrived from the lidar and from PX4, and return what to send to PX4."""
        for name, fields in from_px4:
            if name == "HEARTBEAT":
                self._origin.take_heartbeat(now_s, fields["base_mode"])
        if datagrams and add_packets(self._odometry, datagrams):
            self._heard_s = now_s
            self._clock.add(now_s, self._odometry.newest_s)
        for estimate in self._odometry.estimates():
            self._estimate = estimate
        was_lost = self.health.quality == Quality.LOST
        is_silent = now_s - self._heard_s > _SILENCE_S
        self.health = self._estimate.health if self._estimate and not is_silent else _SILENT
        is_lost = self.health.quality == Quality.LOST
        self._resets += was_lost and not is_lost
        if origin := self._origin.due(now_s):
            return [origin]
        if is_lost or not self._origin.is_set(now_s) or now_s - self._sent_s < _SEND_S:
            return []
        self._sent_s = now_s
        return self._present_pose(now_s)

    def _present_pose(self, now_s: float) -> list[Message]:
        """PX4 takes a pose to be as of its arrival, so it is carried on by the IMU and then by its velocity."""
        assert self._estimate is not None
        pose = self._odometry.newest_pose()
        if (age_s := now_s - self._clock.offset_s - pose.time_s) > _MAX_AHEAD_S:
            return []
        state = self._to_east_north.state(body_state(pose, *self._mount))
        state[POSITION_XYZ] += age_s * state[VELOCITY_XYZ]
        return [odometry_message(state, self._turn @ self._estimate.local_covariance @ self._turn.T, self._resets)]


def warm_up(aircraft: RealAircraft) -> None:
    """Compile all that the service runs, on a second and a half in a bare room."""
    service, rng = OdometryService(aircraft, 0), np.random.default_rng(0)
    reading = np.array([[((0.0, 0.0, 0.0), (0.0, 0.0, 1.0))]], LAYOUTS[IMU])
    for step in range(300):
        rays, points = (
            rng.normal(size=(1, POINTS_PER_PACKET, 3)),
            np.zeros((1, POINTS_PER_PACKET), LAYOUTS[MILLIMETRES]),
        )
        points["xyz"] = 2000 * rays / np.abs(rays).max(axis=2, keepdims=True)
        header = np.array([5_000_000 * step]), np.array([step])
        datagrams = [*encode_packets(IMU, *header, reading), *encode_packets(MILLIMETRES, *header, points)]
        service.step(step / 200, datagrams, [Message("HEARTBEAT", {"base_mode": ARMED_FLAG})])
