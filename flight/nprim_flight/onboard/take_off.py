"""The way up the take-off column and, if that is given up, back down it. PX4 closes the loop."""

import math

import numpy as np

from nprim_flight.core.airframe import ATTITUDE, POSITION, POSITION_XYZ, VELOCITY, VELOCITY_XYZ, speed_of
from nprim_flight.core.frame_change import FrameChange
from nprim_flight.drivers.px4.setpoints import MotionSetpoint
from nprim_flight.estimation.mount_check import MountEvidence
from nprim_flight.mapping.take_off_column import COLUMN_CLEARANCE_M, MAX_DRIFT_M
from nprim_flight.missions.mission import Mission, Route
from nprim_flight.onboard.faults import Fault, FaultEvent
from nprim_flight.onboard.health_monitor import Report
from nprim_models.core.geometry import Array, Vector, matrix_of, yaw_of

_CLIMB_MPS = 1.0  # the speed of the climb
STILL_MPS = 0.25  # below this, the aircraft counts as at rest
_HEADROOM_M = 0.2  # beyond the radius
_LEAD_M = 0.3  # of the position setpoint; with PX4's stock gain it adds as many m/s
_HEIGHT_TOLERANCE_M = 0.2  # within this, the top or the ground counts as reached
_LIFT_OFF_S = 15.0  # allowed beside the climb itself
_ROCKING_FROM_M = 0.5  # above the ground
_ROCKING_MPS2 = 1.2  # the aircraft then rocks by about 3 degrees and 1 cm
_ROCKING_HZ = 1.25  # so that the second or two of rocking holds a few swings
_MAX_TURN_DEG = 8.0  # of the lidar about the vertical: four times what vibration makes of it
_RATE_RATIOS = 0.5, 2.0  # between two gyroscopes that are on one body
_RETURN_PER_S2 = 1.5  # added to PX4's stiffness, which is 1.7 on stock gains
_RETURN_PER_S = 1.0  # and to its damping, which is 1.8
_LOOKAHEAD_S = 0.5  # a drift is judged by where it will be after this, about the time that PX4 takes to answer it
_LOOKAHEAD_SLACK_M = 0.15  # for a drift that PX4 is already stopping
DESCENT_MPS = 0.7  # as PX4 lands
_SIDEWAYS_MPS = 1.0  # at this drift, a descent pauses entirely
_RETURN_S = 4.0  # allowed beside the descent itself


def blocked_column(mission: Mission, report: Report, top_m: float) -> str | None:
    """Return the problem if the lidar sees something in the take-off column below this height."""
    if report.ceiling_m < top_m + mission.aircraft.radius_m + _HEADROOM_M:
        return f"the lidar sees something in the way, above or within {COLUMN_CLEARANCE_M:g} m of the propellers"
    return None


def wrong_heading(mount: MountEvidence) -> str | None:
    """Return the problem if the gyroscopes show that the lidar does not face the way that the aircraft states."""
    if mount.turn_deg is None:
        return None
    if not _RATE_RATIOS[0] < mount.rate_ratio < _RATE_RATIOS[1]:
        return "the lidar's gyroscope does not move with PX4's; check that the lidar is fixed to the frame"
    if abs(mount.turn_deg) > _MAX_TURN_DEG:
        turn = f"{abs(mount.turn_deg):.0f} degrees to the {'left' if mount.turn_deg > 0 else 'right'}"
        return f"the lidar is turned {turn} of its stated mount; turn its bracket, or correct aircraft.lidar.yaw_deg"
    return None


class TakeOff:
    """The setpoints and the checks of the vertical climb, and of the descent that abandons it."""

    def __init__(self, mission: Mission, route: Route) -> None:
        self._mission, self._top_W = mission, np.array(route.hover_W)
        self._rocking_s: float | None = None  # when it began

    @property
    def _ground_m(self) -> float:
        return self._top_W[2] - self._mission.take_off_m

    @property
    def ground_W(self) -> Vector:
        """Where the aircraft stood, in the present frame."""
        return self._top_W.item(0), self._top_W.item(1), float(self._ground_m)

    def follow(self, change: FrameChange) -> None:
        """Move the column with a jump of the estimate."""
        self._top_W = change.points(self._top_W)

    def climbing(self, now_s: float, state: Array, mount: MountEvidence, wind_mps2: Array) -> MotionSetpoint:
        """Return the climb's setpoint. It rocks the aircraft until the gyroscopes show which way the lidar faces."""
        left_m, rocking_mps2 = self._top_W[2] - state[POSITION + 2], 0.0
        if self._rocking_s is None and state[POSITION + 2] > self._ground_m + _ROCKING_FROM_M:
            self._rocking_s = now_s
        if self._rocking_s is not None and mount.turn_deg is None:
            rocking_mps2 = _ROCKING_MPS2 * math.cos(math.tau * _ROCKING_HZ * (now_s - self._rocking_s))
        rate_mps = max(0.0, min(_CLIMB_MPS - _LEAD_M, left_m - _HEIGHT_TOLERANCE_M / 2))
        forward = matrix_of(state[ATTITUDE:])[:, 0] * (1, 1, 0)
        return self._on_axis(state, min(left_m, _LEAD_M), rate_mps, rocking_mps2 * forward - wind_mps2)

    def descending(self, state: Array, wind_mps2: Array) -> MotionSetpoint:
        """Return the descent's setpoint. It comes down only as it stops moving sideways, or it would tip over."""
        sinking = max(0.0, 1 - math.hypot(*state[VELOCITY_XYZ][:2]) / _SIDEWAYS_MPS)
        return self._on_axis(state, 0.0, -DESCENT_MPS * sinking, -wind_mps2)

    def is_off_ground(self, state: Array) -> bool:
        """Whether the aircraft has lifted off. PX4's own flag turns as soon as the thrust rises, which is earlier."""
        return bool(state[VELOCITY + 2] > STILL_MPS or state[POSITION + 2] > self._ground_m + _ROCKING_FROM_M)

    def is_up(self, state: Array, mount: MountEvidence) -> bool:
        is_there = abs(self._top_W[2] - state[POSITION + 2]) < _HEIGHT_TOLERANCE_M and speed_of(state) < STILL_MPS
        return is_there and mount.turn_deg is not None

    def is_down(self, state: Array, elapsed_s: float) -> bool:
        """Whether the aircraft is at rest on the ground, or overdue there because the estimate's height has drifted."""
        is_overdue = elapsed_s > _RETURN_S + self._mission.take_off_m / DESCENT_MPS
        return is_overdue or (
            state[POSITION + 2] < self._ground_m + _HEIGHT_TOLERANCE_M and speed_of(state) < STILL_MPS
        )

    def fault_event(self, state: Array, report: Report, elapsed_s: float) -> FaultEvent | None:
        """Return the reason to abandon the climb, if there is one."""
        mount = report.lidar.mount
        if cause := blocked_column(self._mission, report, self._top_W[2]) or wrong_heading(mount):
            return FaultEvent(Fault.TAKE_OFF, cause)
        offset = (state[POSITION_XYZ] - self._top_W)[:2]
        coming_m = math.hypot(*offset + _LOOKAHEAD_S * state[VELOCITY_XYZ][:2]) - _LOOKAHEAD_SLACK_M
        if max(math.hypot(*offset), coming_m) > MAX_DRIFT_M:
            return FaultEvent(Fault.OFF_TRACK, "the aircraft drifted out of its take-off column")
        if elapsed_s <= _LIFT_OFF_S + self._mission.take_off_m / _CLIMB_MPS:
            return None
        if self._rocking_s is not None and mount.turn_deg is None:
            return FaultEvent(
                Fault.TAKE_OFF, "the gyroscopes of the lidar and PX4 did not show which way the lidar faces"
            )
        return FaultEvent(Fault.TAKE_OFF, "the aircraft did not come to rest at its take-off height")

    def _on_axis(self, state: Array, lead_m: float, rate_mps: float, acceleration: Array) -> MotionSetpoint:
        """Holds the axis harder than PX4's stock gains would, which let a wind carry the aircraft out of the column."""
        offset, velocity = (state[POSITION_XYZ] - self._top_W) * (1, 1, 0), state[VELOCITY_XYZ] * (1, 1, 0)
        acceleration = acceleration - _RETURN_PER_S2 * offset - _RETURN_PER_S * velocity
        position, yaw_rad = np.array([*self._top_W[:2], state[POSITION + 2] + lead_m]), yaw_of(state[ATTITUDE:])
        return MotionSetpoint(position, np.array([0.0, 0.0, rate_mps]), acceleration, yaw_rad, 0.0)
