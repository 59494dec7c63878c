"""The stand-in autopilot's modes, failsafe and guidance. It imitates what PX4 was seen to do, faults included."""

import math

import numpy as np

from nprim_flight.core.airframe import ATTITUDE, COMMAND_SIZE, POSITION, POSITION_XYZ, VELOCITY_XYZ, Airframe
from nprim_flight.drivers.px4.gains import Px4Gains
from nprim_flight.drivers.px4.messages import Mode
from nprim_flight.drivers.px4.setpoints import MotionSetpoint, Setpoint
from nprim_models.core.geometry import Array, yaw_of
from nprim_sim_workers.core.time_step import STEP_S
from nprim_sim_workers.vehicle.px4_model import Px4Model

_SPOOL_UP_S = 1.0  # from arming until it can lift off
_IDLE_S = 10.0  # armed on the ground, after which it disarms: COM_DISARM_PRFLT
_LANDING_SEEN_S = 1.0  # on the ground, after which it counts as landed
_KIND_S = 0.5  # between PX4's looks at which kind of setpoint it is getting
_REMOTE_LOSS_S = 0.5  # without stick messages, after which the remote control is lost
_STICK_PER_S = 0.3  # COM_RC_STICK_OV, up to PX4 1.17
_STICK_MOVES = 3  # in a row: PX4 1.18 takes fewer for noise
_STOP_AHEAD_S = 0.6  # Hold aims this much flight beyond the braking distance
_VERTICAL_MPS2 = 3.0  # MPC_ACC_DOWN_MAX
_VERTICAL_MPS3 = 4.0  # the stock MPC_JERK_AUTO
_TAKEOFF_M = 2.5  # the height to which Takeoff climbs
_UP_MPS = 1.5  # the climb in Takeoff and Return
_DOWN_MPS = 0.7  # the descent in Land
_AFTER_LOSS = {4: Mode.LAND, 5: Mode.HOLD}  # by COM_OBL_RC_ACT; with no remote control, the rest come to Return


class Modes:
    """The stand-in's flight modes, arming and failsafes."""

    def __init__(self, airframe: Airframe, parameters: dict[str, float]) -> None:
        self.mode = self.intended = Mode.HOLD
        self.is_armed = self.is_flying = False
        self.has_position = True
        self._airframe, self._parameters = airframe, parameters
        self._setpoint: Setpoint | None = None
        self._time_s = self._idle_until_s = self._armed_s = self._landing_s = 0.0
        self._setpoint_s = self._sticks_s = -1e9
        self._roll, self._stick_moves = 0.0, 0
        self._before_landing = Mode.HOLD
        self._control: Px4Model | None = None
        self._guided: Array | None = None  # position, velocity and acceleration, outside Offboard

    @property
    def throttle(self) -> float:
        return self._control.throttle if self._control else 0.0

    @property
    def is_in_failsafe(self) -> bool:
        return self.mode != self.intended

    @property
    def has_remote(self) -> bool:
        return self._time_s - self._sticks_s < _REMOTE_LOSS_S

    @property
    def can_arm(self) -> bool:
        return self.intended != Mode.LAND and (self.intended != Mode.OFFBOARD or self._has_setpoints)

    def take_sticks(self, roll: float) -> None:
        """Take the roll stick. Moving it takes over, as in PX4, but it does not steer."""
        rate_per_s = (roll - self._roll) / max(self._time_s - self._sticks_s, STEP_S)
        self._sticks_s, self._roll = self._time_s, roll
        self._stick_moves = self._stick_moves + 1 if rate_per_s else 0
        if (threshold_per_s := self._parameters.get("MAN_OVERRIDE_SPD")) is None:
            is_allowed = int(self._parameters["COM_RC_OVERRIDE"]) & (1 + (self.mode == Mode.OFFBOARD))
            overrides = bool(is_allowed) and abs(rate_per_s) > _STICK_PER_S
        else:
            overrides = 0 <= threshold_per_s < abs(rate_per_s) and self._stick_moves >= _STICK_MOVES
        if overrides and self.is_armed:
            self.intended = Mode.POSITION

    def take_setpoint(self, setpoint: Setpoint) -> None:
        """PX4 looks at which kind they are only twice a second, and until then flies the last of the old kind."""
        is_new_period = self._time_s // _KIND_S != self._setpoint_s // _KIND_S
        if is_new_period or type(setpoint) is type(self._setpoint):
            self._setpoint = setpoint
        self._setpoint_s = self._time_s

    def choose(self, mode: Mode) -> bool:
        if self.is_armed and not {Mode.POSITION: self.has_remote, Mode.OFFBOARD: self._has_setpoints}.get(mode, True):
            return False
        self._before_landing = self._before_landing if mode == Mode.LAND else mode
        self.intended = mode
        return True

    def set_armed(self, armed: bool) -> bool:
        is_allowed = self.can_arm if armed else not self.is_flying
        if not is_allowed:
            return False
        self.is_armed, self._armed_s, self._idle_until_s = armed, self._time_s, self._time_s + _IDLE_S
        return True

    def step(self, time_s: float, state: Array, is_on_ground: bool) -> Array:
        self._time_s, mode = time_s, self.intended
        if self.is_armed and not self.has_position:
            mode = Mode.LAND
        elif self.is_armed and mode == Mode.OFFBOARD and not self._has_setpoints:  # and back, once they return
            mode = _AFTER_LOSS.get(int(self._parameters["COM_OBL_RC_ACT"]), Mode.RETURN)
        if self._guided is None or self.mode == Mode.OFFBOARD or not self.is_flying:
            self._guided = np.array([state[POSITION_XYZ], state[VELOCITY_XYZ], np.zeros(3)])
            self._stop_began = time_s, self._guided[:, :2].copy()
            self._yaw_rad = yaw_of(state[ATTITUDE:])
        if not self.is_flying:
            self._ground_m = float(state[POSITION + 2])
        self.mode = mode
        setpoint = self._setpoint if mode == Mode.OFFBOARD and self._setpoint else self._guide(self._guided)
        self._note_ground(state, setpoint, is_on_ground)
        if not self.is_flying:
            self._control = None
            return np.zeros(COMMAND_SIZE)
        self._control = self._control or Px4Model(self._airframe, Px4Gains.from_parameters(self._parameters), state)
        return self._control.command(state, setpoint)

    @property
    def _has_setpoints(self) -> bool:
        return self._time_s - self._setpoint_s < self._parameters["COM_OF_LOSS_T"]

    def _guide(self, guided: Array) -> MotionSetpoint:
        """Come to rest where PX4 does, while climbing or sinking as the mode says. Return only climbs."""
        top_m = self._ground_m + (self._parameters["RTL_RETURN_ALT"] if self.mode == Mode.RETURN else _TAKEOFF_M)
        climbing = self.mode in (Mode.TAKEOFF, Mode.RETURN) and guided[0, 2] < top_m - 0.5
        if self.mode == Mode.TAKEOFF and not climbing:
            self.intended = Mode.HOLD
        vertical = guided[:, 2]
        gap_mps = (-_DOWN_MPS if self.mode == Mode.LAND else _UP_MPS * climbing) - vertical[1]
        size_mps2 = min(_VERTICAL_MPS2, math.sqrt(_VERTICAL_MPS3 * abs(gap_mps)), 4 * abs(gap_mps))
        most_mps2 = _VERTICAL_MPS3 * STEP_S
        vertical[2] += min(max(math.copysign(size_mps2, gap_mps) - vertical[2], -most_mps2), most_mps2)
        vertical[1] += STEP_S * vertical[2]
        vertical[0] += STEP_S * vertical[1]

        # In every mode, the level speed falls along a smoothstep to the point that PX4's Hold would choose.
        began_s, (position, velocity, _) = self._stop_began
        duration_s = 2 * _STOP_AHEAD_S + math.hypot(*velocity) / self._parameters["MPC_ACC_HOR"]
        u = min(1.0, (self._time_s - began_s) / duration_s)
        shares = duration_s * (u - u**3 + u**4 / 2), 1 - 3 * u**2 + 2 * u**3, 6 * (u**2 - u) / duration_s
        guided[:, :2] = np.outer(shares, velocity)
        guided[0, :2] += position
        return MotionSetpoint._make([*guided.copy(), self._yaw_rad, 0.0])

    def _note_ground(self, state: Array, setpoint: Setpoint, is_on_ground: bool) -> None:
        is_motion = isinstance(setpoint, MotionSetpoint)
        wants_up = not is_motion or setpoint[0][2] > state[POSITION + 2] + 0.1 or self.mode == Mode.TAKEOFF
        if not (self.is_flying and is_on_ground) or wants_up:
            self._landing_s = self._time_s
        if self.is_armed and wants_up and self._time_s > self._armed_s + _SPOOL_UP_S:
            self.is_flying = True
        elif self._time_s - self._landing_s > _LANDING_SEEN_S:
            self.is_flying, self._idle_until_s = False, self._time_s + self._parameters["COM_DISARM_LAND"]
        elif self.is_armed and not self.is_flying and self._time_s > self._idle_until_s:
            self.is_armed, self.intended = False, self._before_landing
