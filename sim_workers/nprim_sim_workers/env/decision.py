"""A planner's answer to one observation."""

from time import perf_counter, thread_time
from typing import NamedTuple

from nprim_models.planners.protocol import Gaze, Observation, Planner
from nprim_models.trajectory import Trajectory


class Decision(NamedTuple):
    """The action of an episode's step."""

    trajectory: Trajectory | None  # None keeps the running one
    gaze: Gaze | None = None  # where a self-paced planner wants to face
    planning_s: float = 0.0  # wall time: it is reported, and never charged to simulated time
    error: Exception | None = None  # raised by the planner, which ends the flight
    cpu_s: float = 0.0  # the calling thread's share of `planning_s`


def decide(planner: Planner, observation: Observation) -> Decision:
    """Ask the planner, and time it. Whatever goes wrong inside a planner costs only its own flight."""
    began_s, began_cpu_s = perf_counter(), thread_time()
    try:
        trajectory = planner.plan(observation)
    except Exception as error:
        return Decision(None, None, perf_counter() - began_s, error, thread_time() - began_cpu_s)
    gaze = getattr(planner, "gaze", None)
    return Decision(trajectory, gaze, perf_counter() - began_s, cpu_s=thread_time() - began_cpu_s)
