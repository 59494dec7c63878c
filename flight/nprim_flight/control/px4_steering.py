"""The two ways to steer through PX4: by position, velocity and acceleration, or by attitude and throttle.

A lean is a tilt, written as the x and y of the body's z axis divided by its z.
"""

import math
from typing import Literal, NamedTuple

import numpy as np

from nprim_flight.control.envelope import Envelope, usable_thrust_mps2
from nprim_flight.control.response import Response
from nprim_flight.control.tracker import Reference
from nprim_flight.core.airframe import ATTITUDE, BODY_RATE, GRAVITY_MPS2, POSITION_XYZ, VELOCITY, VELOCITY_XYZ, Airframe
from nprim_flight.drivers.px4.gains import Px4Gains
from nprim_flight.drivers.px4.setpoints import AttitudeSetpoint, MotionSetpoint
from nprim_models.core.geometry import Array, Vector, attitude, matrix_of, yaw_of

Control = Literal["px4-setpoints", "px4-attitude"]

PERIOD_S = 0.01  # between setpoints
LEAD_S = 0.015  # from a setpoint to the body's response, beside the attitude loop's own lag
PLANNING_DELAY_S = 0.06  # time to plan, plus the lead
_AGE_S = 0.012  # of the setpoint that PX4 is using, on average
_MAX_LEAD_RAD = math.radians(55)  # beyond this PX4 is at its highest rate
_BRAKING_MPS2 = 6.0  # gentler than under the SE(3) controller, since PX4's tilt trails its setpoint
_SPEED_STEP_MPS = 2.0  # setting off at full pace would ask for a faster tilt than PX4 allows
_JERK_MPS3 = 25.0  # two thirds of what PX4's highest tilt rate, 220 degrees a second, gives
_MAX_JERK_MPS3 = 38.0  # what that rate gives
_TILT_RATE_P = 0.15  # PX4's stock MC_ROLLRATE_P and MC_PITCHRATE_P
_LINK_LAG_S = 0.03  # from a state to the command that answers it, on a link of up to 10 ms each way
_SPEED_SHARE = 0.99  # of the limit: in the model of PX4, on tuning worlds, flights pass their plans by up to 2 %
_OVERSHOOT_MPS = 0.12  # that does not shrink with the limit, since it is mostly the error of PX4's velocity
_TILT_SHARE = 0.9  # of PX4's limit
_MIN_LIFT_MPS2 = 0.3 * GRAVITY_MPS2  # the rotors need some thrust left to control the attitude with
_MIN_UP = 0.5  # the cosine of the largest tilt that the thrust makes up for
_HOVER_TIME_S = 1.0  # the time constant with which the hover throttle is learned
_HOVER_RATIO = 1.35  # bounds it around the throttle at take-off: enough for a sagging battery, and not for a gust

_YAW_RATE_P = 0.2  # PX4's stock MC_YAWRATE_P: the share of the motors' range for each rad/s of error
_MAX_YAW_DAMPING = 1.5  # so that the loop stays stable on an aircraft that turns twice as readily as its file says
_TILT_RESERVE = 0.2  # of the motors' range above a hover, that yaw leaves to roll and pitch at least
_TILTING_S = 0.3  # for which it leaves them more after a quick tilt, which rocks on for about that long
_LEAST_YAW_SHARE = 0.08  # of that range, that yaw may always have
# MotionSteering moves the wind into PX4's own integrator, so that PX4 holds its place when it takes over.
SWITCH_S = 0.6  # PX4 takes up to 0.5 s to change between kinds of setpoint, and integrates nothing until then
_CHARGING_S = 1.0  # the time constant with which the integrator follows the wind
_MAX_CHARGING_MPS = 1.0  # the offset of the velocity setpoint that fills it, by 0.4 m/s^2 a second on stock gains
_ANTI_WINDUP = 2.0  # the gain of PX4's anti-windup, times its velocity gain


class LoopGains(NamedTuple):
    """The gains of the whole closed loop. They do not depend on PX4's own gains, which the steering allows for."""

    position_per_s2: Vector  # the acceleration asked for, per metre of error on x, y and z
    velocity_per_s: Vector  # likewise per m/s of error
    tilt_per_s: float  # the tilt rate asked for, per radian of error in the tilt
    tilt_damping: float  # likewise per rad/s of error in the tilt rate; without it, a sluggish aircraft rocks for ever


# Chosen on random airframes in tuning worlds. `px4-setpoints` tilts more gently, and so stands a later link.
LOOP_GAINS: dict[Control, LoopGains] = {
    "px4-attitude": LoopGains((6.0, 6.0, 6.0), (4.0, 4.0, 5.0), 9.0, 0.4),
    "px4-setpoints": LoopGains((6.0, 6.0, 6.0), (4.0, 4.0, 5.0), 7.0, 0.4),
}


def envelope_under_px4(airframe: Airframe, gains: Px4Gains, control: Control, link_delay_s: float) -> Envelope:
    """Return the envelope that an aircraft can track through PX4.

    Args:
        airframe: The aircraft.
        gains: PX4's gains and limits.
        control: The kind of setpoint that is sent.
        link_delay_s: The least delay of the link to PX4, each way.
    """
    tilt_deg = _TILT_SHARE * gains.mpc_tiltmax_air
    return Envelope(
        usable_thrust_mps2(airframe),
        tilt_deg,
        min(_BRAKING_MPS2, 0.75 * GRAVITY_MPS2 * math.tan(math.radians(tilt_deg))),
        gains.mpc_z_vel_max_up,
        gains.mpc_z_vel_max_dn,
        _SPEED_STEP_MPS,
        _JERK_MPS3,
        _SPEED_SHARE,
        _response(airframe, gains, LOOP_GAINS[control], link_delay_s),
        _OVERSHOOT_MPS,
    )


def _response(airframe: Airframe, gains: Px4Gains, loop: LoopGains, link_delay_s: float) -> Response:
    torque_nm = airframe.max_thrust_n * airframe.arm_m / 2  # for a rate command of 1
    rate_lag_s = max(airframe.inertia_kgm2[:2]) / (_TILT_RATE_P * torque_nm)
    return Response(
        loop.position_per_s2[0],
        loop.velocity_per_s[0],
        loop.tilt_per_s,
        max(_LINK_LAG_S, PERIOD_S + 2 * link_delay_s) + rate_lag_s + airframe.motor_lag_s,
        _MAX_JERK_MPS3,
        GRAVITY_MPS2 * math.tan(math.radians(gains.mpc_tiltmax_air)),
        gains.tilt_lag_s,
        airframe.drag_per_s,
    )


class _YawDamper:
    """Feeds the measured yaw rate back, so that a heavy aircraft does not overshoot each turn by 50 degrees.

    PX4's heading loop is of second order, and the airframe sets its damping. This makes the damping critical.
    It also bounds the yaw torque, for which PX4 would give up thrust: the aircraft then sank by 0.2 m in a quick turn.
    """

    def __init__(self, airframe: Airframe, gains: Px4Gains) -> None:
        rate_gain_per_s = (
            _YAW_RATE_P * airframe.max_thrust_n * airframe.yaw_torque_per_thrust_m / airframe.inertia_kgm2[2]
        )
        self._gain = min(max(2 * math.sqrt(gains.mc_yaw_p / rate_gain_per_s) - 1, 0.0), _MAX_YAW_DAMPING)
        self._hover_share, self._yaw_per_s = 1 / airframe.thrust_to_weight, gains.mc_yaw_p
        self._tilting_radps = 0.0  # the recent peak of the roll and pitch rates together

    def damped(self, reference: Reference, state: Array | None) -> Reference:
        """Return the reference with the yaw rate to send; call it every PERIOD_S."""
        if state is None:
            return reference
        roll_radps, pitch_radps, measured_radps = state[BODY_RATE:].tolist()
        self._tilting_radps = max(abs(roll_radps) + abs(pitch_radps), (1 - PERIOD_S / _TILTING_S) * self._tilting_radps)
        reserved_share = max(_TILT_RESERVE, _TILT_RATE_P * self._tilting_radps)
        yaw_share = max(min(self._hover_share, 1 - self._hover_share - reserved_share), _LEAST_YAW_SHARE)
        rate_radps = reference.yaw_rate_radps - self._gain * measured_radps
        turn_rad = math.remainder(reference.yaw_rad - yaw_of(state[ATTITUDE:]), math.tau)
        error_radps = rate_radps + self._yaw_per_s * turn_rad - measured_radps  # that PX4's rate loop will see
        excess_radps = math.copysign(max(abs(error_radps) - yaw_share / _YAW_RATE_P, 0.0), error_radps)
        return reference._replace(yaw_rate_radps=rate_radps - excess_radps)


class _FilterInverse:
    """A lead-lag that undoes the filter which PX4 has on attitude setpoints from 1.18 on. Call it every PERIOD_S.

    Aiming farther ahead would not do: the lean holds the measured tilt, and a lag in that loop makes it ring.
    """

    def __init__(self, gains: Px4Gains) -> None:
        self._gains, self._lead_s, self._lag_s = gains, gains.filter_lag_s, gains.feed_forward_s
        self._last: tuple[Array, Array] | None = None  # the lean that was wanted, and the one that was sent for it

    def lean_to_send(self, lean: Array) -> Array:
        """Return the lean to send, so that PX4's filter turns it into this one."""
        if not self._lead_s:
            return lean
        wanted, sent = self._last or (lean, lean)
        sent = (self._lag_s * sent + PERIOD_S * lean + self._lead_s * (lean - wanted)) / (self._lag_s + PERIOD_S)
        self._last = lean, sent
        return _limited(sent, self._gains)

    def forget(self) -> None:
        """Start afresh from the next lean."""
        self._last = None


class _Demand(NamedTuple):
    """What the position loop asks of PX4's attitude loop and of the rotors."""

    lean: Array  # to send, ahead of the one that is wanted
    thrust_mps2: float
    up: Array  # the body's z axis, as measured or else as the reference has it


class _PositionLoop:
    """The feed-forward and the feedback on position, velocity and tilt, which both kinds of steering share."""

    def __init__(self, airframe: Airframe, gains: Px4Gains, loop_gains: LoopGains) -> None:
        self._drag_per_s, self._gains, self._loop_gains = airframe.drag_per_s, gains, loop_gains
        self._position_gains, self._velocity_gains = np.array(loop_gains[:2])
        self._max_lean = math.tan(math.radians(gains.mpc_tiltmax_air))
        self.filter_inverse = _FilterInverse(gains)

    def demand(self, state: Array | None, reference: Reference, wind_mps2: Array) -> _Demand:
        """Return the next demand; call it every PERIOD_S. Without a state, it is the feed-forward alone."""
        position, velocity, acceleration, jerk = reference.motion
        push = acceleration + self._drag_per_s * velocity - wind_mps2
        push_rate = jerk + self._drag_per_s * acceleration
        if state is None:
            push[2] = max(GRAVITY_MPS2 + push[2], _MIN_LIFT_MPS2)
            thrust_mps2 = math.hypot(*push)
            up, turning = push / thrust_mps2, push_rate / thrust_mps2
        else:
            R_WB, loop_gains = matrix_of(state[ATTITUDE:]), self._loop_gains
            up, tilting = R_WB[:, 2], state.item(BODY_RATE + 1) * R_WB[:, 0] - state.item(BODY_RATE) * R_WB[:, 1]
            push += self._position_gains * (position - state[POSITION_XYZ])
            push += self._velocity_gains * (velocity - state[VELOCITY_XYZ])
            # Sideways force needs lift. Among trunks it matters more than getting down from too high.
            for_sideways = min(math.hypot(*push[:2].tolist()) / self._max_lean, GRAVITY_MPS2 + acceleration[2])
            lift = max(GRAVITY_MPS2 + push[2], for_sideways, _MIN_LIFT_MPS2)
            wanted = np.array([*_limited(push[:2] / lift, self._gains).tolist(), 1.0])
            length = math.hypot(*wanted.tolist())
            thrust_mps2, turning = lift / max(up[2], _MIN_UP), push_rate / (lift * length)
            turning += loop_gains.tilt_per_s * (wanted / length - up) + loop_gains.tilt_damping * (turning - tilting)
        lean = _lean_to_turn(up, turning, reference.yaw_rate_radps, self._gains)
        return _Demand(self.filter_inverse.lean_to_send(lean), thrust_mps2, up)


class MotionSteering:
    """Sends position, velocity and acceleration.

    PX4's own position loop is soft. The acceleration is what it must add to that, to arrive at our loop's demand.
    Without a state, PX4's loop is the only feedback.
    """

    def __init__(self, airframe: Airframe, gains: Px4Gains) -> None:
        self._drag_per_s, self._gains = airframe.drag_per_s, gains
        self._loop = _PositionLoop(airframe, gains, LOOP_GAINS["px4-setpoints"])
        self._px4_position_per_s = np.array([gains.mpc_xy_p, gains.mpc_xy_p, gains.mpc_z_p])
        self._px4_velocity_per_s = np.array([gains.mpc_xy_vel_p_acc, gains.mpc_xy_vel_p_acc, gains.mpc_z_vel_p_acc])
        self._yaw_damper = _YawDamper(airframe, gains)
        self.charged_mps2 = np.zeros(3)  # what has been put into PX4's integrator
        self._steered_s = 0.0

    def setpoint(self, state: Array | None, reference: Reference, wind_mps2: Array) -> MotionSetpoint:
        """Return the next setpoint, which leans into the wind; call it every PERIOD_S."""
        reference = self._yaw_damper.damped(reference, state)
        position, velocity, acceleration, _ = reference.motion
        lean, thrust_mps2, up = self._loop.demand(state, reference, wind_mps2)
        # PX4 leans as if the lift were one g, and divides the lift by that lean's cosine.
        wanted = np.append(GRAVITY_MPS2 * lean, thrust_mps2 / math.hypot(*lean, 1.0) - GRAVITY_MPS2)
        offset_mps = self._charge(-wind_mps2)
        self._note_anti_windup(wanted)

        # PX4 will add its own feedback, so that is taken off.
        aim_mps, actual_mps, actual_mps2 = velocity + offset_mps, velocity, acceleration
        if state is not None:
            aim_mps += self._px4_position_per_s * (position - state[POSITION_XYZ])
            aim_mps[2] = min(max(aim_mps[2], -self._gains.mpc_z_vel_max_dn), self._gains.mpc_z_vel_max_up)
            actual_mps = state[VELOCITY_XYZ]
            actual_mps2 = thrust_mps2 * up + wind_mps2 - self._drag_per_s * actual_mps
        wanted -= self.charged_mps2 + self._px4_velocity_per_s * (aim_mps - actual_mps)
        wanted[:2] += self._gains.mpc_xy_vel_d_acc * actual_mps2[:2]
        position, velocity = position + _AGE_S * velocity, velocity + _AGE_S * acceleration
        return MotionSetpoint(position, velocity + offset_mps, wanted, reference.yaw_rad, reference.yaw_rate_radps)

    def change_frame(self) -> None:
        """Forget the earlier leans, which a reset of the estimator has put in another frame."""
        self._loop.filter_inverse.forget()

    def _charge(self, wanted_mps2: Array) -> Array:
        """Return the offset of the velocity setpoint that moves PX4's integrator toward this value."""
        self._steered_s += PERIOD_S
        if not (gain := self._gains.mpc_xy_vel_i_acc) or self._steered_s < SWITCH_S:
            return np.zeros(3)
        offset_mps = (wanted_mps2 - self.charged_mps2) / (gain * _CHARGING_S)
        offset_mps *= _MAX_CHARGING_MPS / max(math.hypot(*offset_mps.tolist()), _MAX_CHARGING_MPS)
        self.charged_mps2 = self.charged_mps2 + gain * PERIOD_S * offset_mps
        return offset_mps

    def _note_anti_windup(self, wanted_mps2: Array) -> None:
        """With less lift than one g, PX4 takes its sideways thrust for saturated, and moves its integrator."""
        if wanted_mps2[2] < 0 and self._steered_s >= SWITCH_S:
            gain_per_s = _ANTI_WINDUP * self._gains.mpc_xy_vel_i_acc / self._gains.mpc_xy_vel_p_acc
            self.charged_mps2[:2] += gain_per_s * PERIOD_S * wanted_mps2[:2] * wanted_mps2[2] / GRAVITY_MPS2


def _lean_to_turn(up: Array, turning_per_s: Array, yaw_rate_radps: float, gains: Px4Gains) -> Array:
    """Return the lean to ask PX4 for, so that its lagging loop turns the body's z axis at this rate."""
    # PX4 feeds the yaw rate forward about the world's vertical, which swings a tilted aircraft's thrust around too.
    turning_per_s = turning_per_s - (-yaw_rate_radps * up.item(1), yaw_rate_radps * up.item(0), 0.0)
    across = gains.tilt_lag_s * (turning_per_s - (turning_per_s @ up) * up)
    wanted_rad = math.hypot(*across.tolist())
    angle = min(wanted_rad, _MAX_LEAD_RAD)
    aim = math.cos(angle) * up + math.sin(angle) * across / max(wanted_rad, 1e-9)
    return _limited(aim[:2] / max(aim[2], 0.1), gains)


def _limited(lean: Array, gains: Px4Gains) -> Array:
    """Limit a lean to PX4's maximum tilt, which PX4 itself does not apply to an attitude setpoint."""
    return lean * min(1.0, math.tan(math.radians(gains.mpc_tiltmax_air)) / max(math.hypot(*lean.tolist()), 1e-9))


class AttitudeSteering:
    """Closes the position loop here, and sends attitude and throttle. It learns the hover throttle as it flies."""

    def __init__(self, airframe: Airframe, gains: Px4Gains, hover_throttle: float) -> None:
        self.hover_throttle = hover_throttle
        self._drag_per_s, self._loop = airframe.drag_per_s, _PositionLoop(airframe, gains, LOOP_GAINS["px4-attitude"])
        self._hover_range = hover_throttle / _HOVER_RATIO, min(0.9, hover_throttle * _HOVER_RATIO)
        self._yaw_damper = _YawDamper(airframe, gains)
        self._lift_share = 1.0  # of the weight, as last commanded
        self._climb_mps: float | None = None

    def setpoint(self, state: Array | None, reference: Reference, wind_mps2: Array) -> AttitudeSetpoint:
        """Return the next setpoint; call it every PERIOD_S. Without a state it is open-loop, enough to brake."""
        reference = self._yaw_damper.damped(reference, state)
        self._learn_hover(None if state is None else state.item(VELOCITY + 2))
        lean, thrust_mps2, up = self._loop.demand(state, reference, wind_mps2)
        throttle = min(1.0, self.hover_throttle * thrust_mps2 / GRAVITY_MPS2)
        self._lift_share = throttle * up[2] / self.hover_throttle
        x, y = lean.tolist()
        length = math.hypot(x, y, 1.0)
        q_WB = attitude((x / length, y / length, 1.0 / length), reference.yaw_rad)
        return AttitudeSetpoint(np.array(q_WB), throttle, reference.yaw_rate_radps)

    def change_frame(self) -> None:
        """Forget the earlier leans, which a reset of the estimator has put in another frame."""
        self._loop.filter_inverse.forget()

    def _learn_hover(self, climb_mps: float | None) -> None:
        if climb_mps is not None and self._climb_mps is not None:
            expected_mps2 = GRAVITY_MPS2 * (self._lift_share - 1) - self._drag_per_s * climb_mps
            shortfall_mps = expected_mps2 * PERIOD_S - (climb_mps - self._climb_mps)
            learned = self.hover_throttle * (1 + shortfall_mps / (GRAVITY_MPS2 * _HOVER_TIME_S))
            self.hover_throttle = min(max(learned, self._hover_range[0]), self._hover_range[1])
        self._climb_mps = climb_mps
