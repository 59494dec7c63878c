"""Holds a planner of quintics to the speed limit, at every guard level.

A primitive passes its own cruise speed whenever it sets off below it: from rest, by 12.5 %. An aircraft also passes
its reference's speed when it has fallen behind and catches up. So each plan is retimed to fit under the limit, to gain
speed and turn no harder than the aircraft can follow, and to leave room for catching up.
"""

import math
from dataclasses import replace

from nprim_flight.control.braking import stop_duration_s
from nprim_flight.control.envelope import Envelope
from nprim_flight.safety.retiming import Limits, retimed
from nprim_models.core.geometry import Array
from nprim_models.planners.protocol import Caution, Observation, Planner
from nprim_models.primitives.reach import AIM_SHARE
from nprim_models.trajectory import Quintic, Trajectory

_CATCH_UP_PER_S = 1.5  # speed for each metre of error: position over velocity gain, 0.95 to 1.67 in our controllers
_ORDINARY_ERROR_M = 0.05  # a tracking error up to this does not show in the peak speed (measured on tuning worlds)
_EFFORT_SHARE = 0.75  # of the envelope's accelerations: the rest is for drag, and for correcting errors
_RELAXATIONS = (1.0, 1.2, 1.5)  # of the bounds on acceleration and jerk, tried in turn before they are dropped
_COASTING_SHARE = 0.05  # of a plan's duration: about how long its first acceleration goes on adding speed
_TYPICAL_S = 2.0  # the duration of the paper's primitives
_MIN_SHARE = 0.5  # of the limit, as in the full guard: in wind or noise a large error is no reason to stop


class SpeedLimit:
    """Tells a planner what speed to aim for, and retimes its plans to keep to the limit."""

    def __init__(self, speed_mps: float, envelope: Envelope) -> None:
        self._speed_mps, self._step_mps = speed_mps, envelope.speed_step_mps
        self._braking_mps2, self._lag_s = float(envelope.braking_mps2), envelope.response.lag_s
        self._planned_mps = envelope.planned_mps(speed_mps)
        level_mps2, vertical_mps2 = envelope.accelerations_mps2
        agility = _EFFORT_SHARE * level_mps2, _EFFORT_SHARE * vertical_mps2, envelope.jerk_mps3
        self._agilities = [[relaxation * bound for bound in agility] for relaxation in _RELAXATIONS] + [[]]

    def paced(self, observation: Observation) -> Observation:
        """Return the observation with a speed share at which the planner's plan needs little or no retiming."""
        speed_mps, caution = math.hypot(*observation.start[1].tolist()), observation.caution
        limit_mps = min(self.max_mps(observation), caution.speed_share * self._speed_mps)
        share = AIM_SHARE * min(limit_mps, speed_mps + self._step_mps) / self._speed_mps
        aircraft = limit_mps, self._lag_s, stop_duration_s(speed_mps, self._braking_mps2) / 2
        return replace(observation, caution=Caution(caution.margin_m, share, caution.pace_mps, *aircraft))

    def fitted(self, plan: Quintic, observation: Observation) -> Quintic | None:
        """Return the plan retimed to the limit, or None if no variant keeps to it, so that the running plan goes on."""
        max_mps = self._reachable_mps(self.max_mps(observation), observation.start, plan.duration_s)
        for agility in self._agilities:
            if fitted := retimed(plan, observation.start, Limits(max_mps, *agility)):
                return fitted
        return None

    def limits(self, observation: Observation) -> Limits:
        """Return the bounds for a plan that the guard makes itself."""
        aim_mps = self.paced(observation).caution.speed_share * self._speed_mps / AIM_SHARE
        return Limits(self._reachable_mps(aim_mps, observation.start, _TYPICAL_S), *self._agilities[0])

    def _reachable_mps(self, max_mps: float, start: Array, duration_s: float) -> float:
        """A bound that has just been lowered, perhaps under a rising speed, cannot be kept at once."""
        if max_mps >= self._planned_mps:
            return max_mps
        coasting_mps = math.hypot(*(start[1] + _COASTING_SHARE * duration_s * start[2]).tolist())
        return min(self._planned_mps, max(max_mps, coasting_mps))

    def max_mps(self, observation: Observation) -> float:
        """Return the highest speed that a plan may have now, which leaves room for catching up."""
        catch_up_mps = _CATCH_UP_PER_S * max(0.0, observation.tracking_error_m - _ORDINARY_ERROR_M)
        return max(self._planned_mps - catch_up_mps, _MIN_SHARE * self._speed_mps)


class SpeedLimited:
    """A planner of quintics, held to a speed limit."""

    def __init__(self, planner: Planner, speed_mps: float, envelope: Envelope) -> None:
        self.sensor = planner.sensor
        self._planner, self._limit = planner, SpeedLimit(speed_mps, envelope)

    def plan(self, observation: Observation) -> Trajectory | None:
        plan = self._planner.plan(self._limit.paced(observation))
        assert plan is None or isinstance(plan, Quintic)
        return plan and self._limit.fitted(plan, observation)
