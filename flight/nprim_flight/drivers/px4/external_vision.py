"""The MAVLink messages that give PX4's estimator a pose from outside, and the order in which it needs them."""

import math

import numpy as np

from nprim_flight.core.airframe import ATTITUDE_WXYZ, BODY_RATE, POSITION, VELOCITY
from nprim_flight.drivers.px4.frames import swap_attitude, swap_body, swap_world
from nprim_flight.drivers.px4.messages import LOCAL_NED, Message
from nprim_flight.drivers.px4.telemetry import ARMED_FLAG, ODOMETRY_FIELDS
from nprim_models.core.geometry import Array

COMPONENT = 197  # MAV_COMP_ID_VISUAL_INERTIAL_ODOMETRY
_INERTIAL_ODOMETRY = 3  # MAV_ESTIMATOR_TYPE_VIO; PX4 rejects the type for a lidar
_SWAP = np.array([swap_world(axis) for axis in np.eye(3)])
_ORIGINS = 3  # times that the origin is sent, since the link may lose one
_ORIGIN_EVERY_S = 0.5
_REBOOT_S = 3.0  # without a heartbeat, after which PX4 may have lost its origin


def odometry_message(state: Array, covariance: Array, resets: int) -> Message:
    """Return the ODOMETRY message for the aircraft's present state.

    It is in PX4's own frame. In a frame with a free heading, PX4 would have no Hold mode.

    Args:
        state: The state, with x to the east.
        covariance: (9, 9) Of its attitude, position and velocity.
        resets: A count that changes whenever the pose does not follow from the one before.
    """
    swap = np.kron(np.eye(3)[[1, 0, 2]], _SWAP)
    swapped, pose, twist = swap @ covariance @ swap.T, np.zeros((6, 6)), np.zeros((6, 6))
    pose[:], twist[:3, :3] = swapped[:6, :6], swapped[6:, 6:]
    values = *swap_world(state[POSITION:]), *swap_world(state[VELOCITY:]), *swap_body(state[BODY_RATE:])
    return Message(
        "ODOMETRY",
        dict(zip(ODOMETRY_FIELDS, values, strict=True))
        | {
            "time_usec": 0,  # PX4 takes the time of arrival, unless the sender answers its TIMESYNC
            "frame_id": LOCAL_NED,
            "child_frame_id": LOCAL_NED,
            "q": swap_attitude(state[ATTITUDE_WXYZ]),
            "pose_covariance": pose[np.triu_indices(6)].tolist(),
            "velocity_covariance": twist[np.triu_indices(6)].tolist(),
            "reset_counter": resets % 256,
            "estimator_type": _INERTIAL_ODOMETRY,
            "quality": 100,
        },
    )


class Origin:
    """Gives PX4 a global origin before any pose, and again after a reboot.

    Without an origin PX4 has no Hold mode, and 1.18.0-beta1 is 5,000 km off if a pose comes first.
    """

    def __init__(self, place_deg: tuple[float, float]) -> None:
        latitude, longitude = (round(1e7 * angle_deg) for angle_deg in place_deg)
        # With any other altitude, a reset of the pose shifts PX4's height by that altitude.
        fields = {"latitude": latitude, "longitude": longitude, "altitude": 0, "time_usec": 0}
        self._message = Message("SET_GPS_GLOBAL_ORIGIN", fields)
        self._left, self._is_armed = _ORIGINS, False
        self._heard_s = self._sent_s = -math.inf

    def take_heartbeat(self, now_s: float, base_mode: int) -> None:
        self._heard_s, self._is_armed = now_s, bool(base_mode & ARMED_FLAG)
        if self._is_armed:  # it has one, and must not wait for its pose
            self._left = 0

    def is_set(self, now_s: float) -> bool:
        """Whether poses may be sent. They never stop for an aircraft that was last heard to be armed."""
        if now_s - self._heard_s > _REBOOT_S and not self._is_armed:
            self._left = _ORIGINS
        return not self._left

    def due(self, now_s: float) -> Message | None:
        """Return the message, if it is to be sent now."""
        if self.is_set(now_s) or now_s - self._heard_s > _REBOOT_S or now_s - self._sent_s < _ORIGIN_EVERY_S:
            return None
        self._left, self._sent_s = self._left - 1, now_s
        return self._message
