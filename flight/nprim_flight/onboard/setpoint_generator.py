"""Turns trajectories into setpoints that are safe to send: near the aircraft, and in PX4's present frame."""

import math

import numpy as np

from nprim_flight.control.braking import free_stop
from nprim_flight.control.envelope import Envelope
from nprim_flight.control.px4_steering import LEAD_S, AttitudeSteering, MotionSteering, envelope_under_px4
from nprim_flight.control.timed_trajectory import TimedTrajectory
from nprim_flight.control.tracker import Reference, Tracker
from nprim_flight.core.airframe import ATTITUDE, POSITION_XYZ, VELOCITY_XYZ, level_state
from nprim_flight.core.frame_change import FrameChange
from nprim_flight.drivers.px4.gains import Px4Gains
from nprim_flight.drivers.px4.messages import setpoint_message
from nprim_flight.drivers.px4.setpoints import Setpoint
from nprim_flight.estimation.wind import GUST_TIME_S, WindEstimate
from nprim_flight.missions.aircraft import Aircraft
from nprim_flight.onboard.take_off import DESCENT_MPS
from nprim_models.core.geometry import Array, wrap_angle, yaw_of
from nprim_models.trajectory import Piecewise

MAX_SETPOINT_OFFSET_M = 1.0  # no setpoint is farther than this from the aircraft
_MEAN_DESCENT_MPS = 1.25  # the peak is 2 m/s, short of where a small rotor sinks into its own wake
_QUICK_DROP_M = 0.3, 4.0  # the least and the most; a longer descent would outlast the position
_SHORTEST_DROP_S = 0.8
_SLOW_DROP_M = 0.3, 1.5  # above the expected ground and below it: what was mapped may be the top of a plant


class SetpointGenerator:
    """The tracker and the steering of the real aircraft."""

    def __init__(self, aircraft: Aircraft, gains: Px4Gains, link_delay_s: float, time_s: float, state: Array) -> None:
        """Start with a trajectory that brings this state to rest."""
        self.envelope = envelope_under_px4(aircraft.airframe, gains, aircraft.control, link_delay_s)
        self.error_m = 0.0
        self.wind = WindEstimate(aircraft, GUST_TIME_S)  # the supervisor gives it the odometry, from lift-off on
        self._aircraft, self._gains = aircraft, gains
        self._steering: MotionSteering | AttitudeSteering = MotionSteering(aircraft.airframe, gains)
        self.stop_from_state(time_s, state)

    def use_chosen_control(self, hover_throttle: float) -> None:
        """Change from the take-off's position setpoints to the aircraft's own kind of control."""
        if self._aircraft.control == "px4-attitude":
            self._steering = AttitudeSteering(self._aircraft.airframe, self._gains, hover_throttle)

    def leave_feedback_to_px4(self) -> None:
        """Change to position setpoints. Do this at rest: PX4 keeps its last attitude for up to half a second."""
        if self.sends_attitude:
            self._steering = MotionSteering(self._aircraft.airframe, self._gains)

    @property
    def sends_attitude(self) -> bool:
        return isinstance(self._steering, AttitudeSteering)

    @property
    def unheld_wind_mps2(self) -> float:
        """The part of the wind that PX4's integrator does not hold, and that would move it if it took over now."""
        charged_mps2 = self._steering.charged_mps2 if isinstance(self._steering, MotionSteering) else 0.0
        return math.hypot(*(self.wind.acceleration_mps2 + charged_mps2))

    def follow(self, timed: TimedTrajectory) -> None:
        self.newest = timed
        self._tracker.follow(timed)

    def brake(self, time_s: float) -> float:
        """Brake along the last verified trajectory, and return when the braking starts."""
        start_s = max(time_s + LEAD_S, self.newest.start_s)
        self.follow(self.newest.braking_from(start_s))
        return start_s

    def stop_from_state(self, time_s: float, state: Array) -> None:
        """Stop from where the aircraft is, for when it is no longer on its trajectory."""
        self._start_anew(stop_from(time_s, state, self.envelope), state)

    def descend(self, time_s: float, state: Array, height_m: float) -> None:
        """Come straight down from rest, to meet the ground about this far below."""
        descent = _descent(self.reference_W, height_m)
        self._start_anew(TimedTrajectory(time_s, descent, yaw_of(state[ATTITUDE:])), state)

    def _start_anew(self, timed: TimedTrajectory, state: Array) -> None:
        self.newest, self._tracker = timed, Tracker(timed, LEAD_S)
        self.reference_W = state[POSITION_XYZ]
        self._change: FrameChange | None = None  # of the frame, since the trajectory was planned

    def change_frame(self, change: FrameChange) -> None:
        """The estimate was reset and the trees stayed, so the trajectory moves and turns with the frame."""
        self._change = self._change.then(change) if self._change else change
        self.wind.follow(change)
        self._steering.change_frame()

    def setpoint(self, time_s: float, state: Array | None) -> Setpoint:
        """Return the setpoint for this time. Without a state, it is computed with no feedback."""
        reference = self._tracker.reference(time_s)
        if self._change:
            motion = self._change.vectors(reference.motion)
            motion[0] += self._change.shift_m
            reference = Reference(motion, reference.yaw_rad + self._change.turn_rad, reference.yaw_rate_radps)
        if state is not None:
            error = reference.motion[0] - state[POSITION_XYZ]
            self.error_m = math.hypot(*error)
            reference.motion[0] -= error * max(0.0, 1 - MAX_SETPOINT_OFFSET_M / max(self.error_m, 1e-9))
        self.reference_W = reference.motion[0]
        return self._steering.setpoint(state, reference, self.wind.acceleration_mps2)


def stop_from(time_s: float, state: Array, envelope: Envelope) -> TimedTrajectory:
    """Return the trajectory that brings this state to rest."""
    start = np.array([state[POSITION_XYZ], state[VELOCITY_XYZ], np.zeros(3)])
    return TimedTrajectory(time_s, free_stop(start, envelope.braking_mps2), yaw_of(state[ATTITUDE:]))


def _descent(top_W: Array, height_m: float) -> Piecewise:
    """Return a descent that is quick until it nears the expected ground, and then goes on at a landing's speed."""
    quick_m, slow_m = float(np.clip(height_m - _SLOW_DROP_M[0], *_QUICK_DROP_M)), sum(_SLOW_DROP_M)
    states = np.zeros((3, 3, 3))
    states[:, 0] = top_W - np.outer([0, quick_m, quick_m + slow_m], (0, 0, 1))
    states[1:, 1, 2] = -DESCENT_MPS
    quick_s = max(_SHORTEST_DROP_S, quick_m / _MEAN_DESCENT_MPS)
    return Piecewise.through(states, np.array([0, quick_s, quick_s + slow_m / DESCENT_MPS]))


def warm_up(aircraft: Aircraft) -> None:
    """Compile on the ground what the setpoint generator runs in the air."""
    state = level_state((0.0, 0.0, 0.0), 0.0, (1.0, 0.0, 0.0))
    setpoint_generator = SetpointGenerator(aircraft, Px4Gains(), 0.0, 0.0, state)
    setpoint_generator.use_chosen_control(0.5)
    setpoint_generator.brake(0.0)
    for time_s in (0.0, 0.1, 9.0):
        setpoint_generator.wind.add(time_s, state)
        setpoint_message(setpoint_generator.setpoint(time_s, state))
    setpoint_generator.setpoint(9.0, None)
    setpoint_generator.descend(9.0, state, 1.0)
    for time_s in (9.0, 19.0):
        setpoint_generator.setpoint(time_s, state)
    wrap_angle(0.0)  # the health monitor calls it, and a cached kernel that does so too leaves it unloaded
