"""A user's own planner class, adapted to the planner protocol in the same way wherever it flies."""

import logging
import math
from typing import Any

import numpy as np

from nprim_flight.safety.guard import BadTrajectory
from nprim_models.errors import InputError, NprimError
from nprim_models.planners.protocol import Briefing, Gaze, Observation
from nprim_models.scan import Sensor
from nprim_models.trajectory import Piecewise, Quintic

_NEAR_S = 4.0  # of a plan: the part that is normally flown, with time to spare
_NEAR_STEP_S = 0.02  # one period of the navigator
_FAR_KNOTS = 100  # for all the rest, so that a long plan takes no longer to sample than a short one
_LONGEST_S = 3600.0  # no battery lasts longer


def sensor_of(planner_class: Any, name: str) -> Sensor:
    """Check that this is a planner class, and return the sensor that it asks for."""
    sensor = getattr(planner_class, "sensor", Sensor())
    if not (callable(planner_class) and callable(getattr(planner_class, "plan", None)) and isinstance(sensor, Sensor)):
        raise InputError(f"{name} must be a class with a method `plan`, and a `Sensor` as `sensor` if it has one")
    return sensor


class UserPlanner:
    """Builds a user's planner for one flight, and converts its trajectories to polynomials.

    It has a `gaze`, and so is self-paced, only if the user's planner has one.
    """

    def __init__(
        self, planner_class: Any, briefing: Briefing, sensor: Sensor, is_guarded: bool, logs_tracebacks: bool = False
    ) -> None:
        self.sensor, self._logs_tracebacks = sensor, logs_tracebacks
        self._planner = planner_class(briefing)
        self._resample = _resampled_for_guard if is_guarded else Piecewise.like
        self._copy_gaze()

    def plan(self, observation: Observation) -> Quintic | Piecewise | None:
        try:
            plan = self._planner.plan(observation)
            self._copy_gaze()
            return plan if plan is None or type(plan) in (Quintic, Piecewise) else self._resample(plan)
        except Exception as error:
            if self._logs_tracebacks and not isinstance(error, NprimError):
                logging.getLogger("nprim").exception("The planner raised at %.2f s.", observation.time_s)
            raise

    def _copy_gaze(self) -> None:
        if isinstance(gaze := getattr(self._planner, "gaze", None), Gaze):
            self.gaze = gaze


def _resampled_for_guard(plan: Any) -> Piecewise:
    """Behind a guard a plan is only a path to follow, so its far part need not be sampled finely."""
    if not plan.duration_s > 0:
        raise BadTrajectory
    near_s, end_s = min(plan.duration_s, _NEAR_S), min(plan.duration_s, _LONGEST_S)
    times_s = np.linspace(0, near_s, math.ceil(near_s / _NEAR_STEP_S) + 1)
    far_knots = min(int((end_s - near_s) / _NEAR_STEP_S), _FAR_KNOTS)
    times_s = np.append(times_s, np.linspace(near_s, end_s, far_knots + 1)[1:])
    return Piecewise.through(np.array([plan.sample(time_s)[:3] for time_s in times_s], float), times_s)
