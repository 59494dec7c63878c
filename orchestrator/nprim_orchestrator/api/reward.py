"""What a reward is computed from, and the default reward."""

from dataclasses import dataclass

from nprim_models.core.geometry import Array

_TIME_COST_PER_S = 1.0  # a quarter of what progress pays at 4 m/s, so flying on is always better than waiting
_REPLACED_COST = 1.0  # twice a step's progress, so that leaning on the guard does not pay
_ENDING_REWARD = 10.0  # 10 m of progress, for arriving, and against any ending but a timeout


@dataclass(frozen=True)
class Transition:
    """One step of the environment, measured in the true world. A reward may know this; a policy may not."""

    action: Array
    elapsed_s: float  # simulated time
    progress_m: float  # by how much the straight way through the remaining goals has become shorter
    min_clearance_m: float  # from the aircraft's centre to the nearest surface
    position_m: Array  # (n, 3): the path of this step, with a row for every 5 ms, in the scenario's frame
    velocity_mps: Array  # (n, 3)
    was_replaced: bool  # the guard rejected this step's plan
    outcome: str | None  # None while the flight goes on


def default_reward(step: Transition) -> float:
    """Metres of progress, less 1 for each second and 1 for a replaced plan; +10 on arrival, and -10 on a failure."""
    ending = 0.0 if step.outcome in (None, "timeout") else 1.0 if step.outcome == "success" else -1.0
    costs = _TIME_COST_PER_S * step.elapsed_s + _REPLACED_COST * step.was_replaced
    return step.progress_m - costs + _ENDING_REWARD * ending
