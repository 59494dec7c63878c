"""The planner of a flight that the teacher labels. The teacher flies it too, unless a policy does, as in DAgger."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from time import perf_counter

from nprim_models.errors import HarnessError
from nprim_models.planners.demonstrator import Demonstrator
from nprim_models.planners.policy_inputs import policy_inputs
from nprim_models.planners.protocol import Briefing, Observation, Planner
from nprim_models.policies.virtual_sensor import as_seen_by
from nprim_models.scan import Sensor
from nprim_models.training.dataset import TaughtSample
from nprim_models.trajectory import Trajectory
from nprim_sim_workers.teacher.teacher import Teacher
from nprim_sim_workers.worlds.scenario import Course

_NEAR_COPY_M = 0.1  # a state this near to the last sample's, and ...
_NEAR_COPY_S = 0.25  # ... this soon after it, teaches nothing new. A hover may ask for fifty plans a second
_DETOUR = 1.5  # the samples that a flight may add, over those of a straight one
_WAITING_SAMPLES = 40  # that it may add besides: ten seconds of hovering


def max_samples(course: Course, replan_m: float) -> int:
    """The most samples that one flight may add, so that one that is stuck or circles cannot swamp the others."""
    return _WAITING_SAMPLES + math.ceil(_DETOUR * course.straight_m(course.start) / replan_m)


class Labeller:
    """Keeps a sample of each plan in `samples`, up to `limit`. Without a `pilot`, the teacher's own plan is flown."""

    def __init__(
        self,
        briefing: Briefing,
        sensor: Sensor,
        teacher: Teacher,
        expert: Demonstrator,
        pilot: Planner | None,
        replan_m: float,
        limit: int,
    ) -> None:
        self.sensor = sensor
        self.samples: list[TaughtSample] = []
        self.labelling_s = 0.0
        self._briefing, self._teacher, self._expert, self._pilot = briefing, teacher, expert, pilot
        self._replan_m, self._limit = replan_m, limit

    def plan(self, observation: Observation) -> Trajectory | None:
        is_kept = self._is_worth_keeping(observation)
        if self._pilot and not is_kept:
            return self._pilot.plan(observation)
        began_s = perf_counter()
        with _not_the_pilots_fault():
            inputs = policy_inputs(observation, self._briefing)
            costs_s = self._teacher.costs_s(observation, inputs)
            if is_kept:
                # Every sample's scan is of the dataset's one sensor, which a network is then exported for.
                scan = as_seen_by(self._expert.sensor, observation.surroundings.newest)
                expert = self._expert.demonstrate(observation, scan)
                self.samples.append(TaughtSample(expert, inputs.points, inputs.state, inputs.tracks, costs_s))
        self.labelling_s += perf_counter() - began_s
        return self._pilot.plan(observation) if self._pilot else self._teacher.plan(observation, inputs, costs_s)

    def _is_worth_keeping(self, observation: Observation) -> bool:
        if not self.samples or len(self.samples) >= self._limit:
            return not self.samples
        last = self.samples[-1].expert
        moved_m = math.dist(observation.start[0], last.origin_W)
        if not observation.is_due:  # a self-paced pilot is asked on every cycle
            return moved_m >= self._replan_m
        return moved_m >= _NEAR_COPY_M or observation.time_s - last.time_s >= _NEAR_COPY_S


@contextmanager
def _not_the_pilots_fault() -> Iterator[None]:
    """Any other exception would be stored as the flight's outcome."""
    try:
        yield
    except Exception as error:
        raise HarnessError(f"labelling failed: {type(error).__name__}: {error}") from error
