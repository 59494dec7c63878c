"""The control for the default policy: the same primitives, features and refinement, with a cost that is set by hand."""

from typing import NamedTuple

import numpy as np

from nprim_models.core.geometry import Array
from nprim_models.planners.policy_inputs import policy_inputs
from nprim_models.planners.protocol import Briefing, Observation
from nprim_models.policies.ranker import layout
from nprim_models.policies.ranker.choice import choose
from nprim_models.policies.ranker.features import squared_jerk_of
from nprim_models.scan import Sensor
from nprim_models.trajectory import Quintic

_DETOURS = np.hypot(*np.transpose(layout.OFFSETS)).astype(np.float32)
_BANDS = len(layout.BANDS) - 1


class HandSet(NamedTuple):
    """The weights of the cost, in seconds. docs/policy.md says how they were tuned."""

    lost: float = 0.1  # for the progress that a primitive loses
    off_goal: float = 0.061  # for ending in another direction than the goal's
    slow: float = 0.05  # for ending at rest
    jerk: float = 0.0007  # for each unit of the integral of squared jerk
    climb: float = 0.0045  # for ending above or below the goal's direction
    comfort: float = 0.3  # the squashed slack below which a place has a cost
    near: float = 1.1  # that cost, for the square of what is lacking
    fading: float = 0.7  # by which it falls from each segment or band to the next
    rejected: float = 0.65  # for lacking clearance in the part that the guard checks
    unseen: float = 0.28  # for a stop that ends beyond the seen space
    narrow: float = 0.014  # for a narrow line of sight to the stop, at the paper's speed and growing with the pace
    beyond: float = 0.22  # for the cheapest way through each band of depth
    detour: float = 0.14  # what a way there lacks more, for each unit that it lies aside
    mover: float = 2.5  # for passing near a predicted mover


WEIGHTS = HandSet()


def hand_set_costs_s(features: Array) -> Array:
    """Return the cost of each primitive, from its features (..., FEATURES)."""
    w = WEIGHTS
    lacking = np.maximum(w.comfort - features[..., : layout.MOTION], 0)
    ways = lacking[..., layout.BESIDE : layout.GAPS].reshape(*features.shape[:-1], _BANDS, -1) + w.detour * _DETOURS
    fading = (w.fading ** np.arange(len(layout.KNOTS))).astype(np.float32)
    narrowness = np.maximum(0.2 - features[..., layout.SIGHT : layout.SEEN_SHARE], 0).sum(axis=-1)
    unseen = np.maximum(-features[..., layout.SEEN_SHARE : layout.BESIDE], 0)
    return (
        w.lost * features[..., layout.LOST]
        + w.off_goal * features[..., layout.OFF_GOAL]
        + w.slow * (1 - features[..., layout.END_SPEED])
        + w.jerk * squared_jerk_of(features)
        + w.climb * features[..., layout.OFF_SLOPE]
        + w.near * (lacking[..., : layout.CHECKED_SLACK] ** 2 * fading).sum(axis=-1)
        + w.rejected * np.maximum(0.1 - features[..., layout.CHECKED_SLACK], 0)
        + w.narrow * narrowness * np.exp(2 * features[..., layout.LOG_SIZE])
        + w.unseen * (unseen[..., 0] + unseen[..., 1] / 3)
        + w.beyond * (ways.min(axis=-1) * fading[:_BANDS]).sum(axis=-1)
        + w.mover * (lacking[..., layout.GAPS :] ** 2 * fading[::2]).sum(axis=-1)
    )


class HandSetPlanner:
    """The planner `hand-set`. It shows what the default policy gains by learning."""

    def __init__(self, briefing: Briefing, sensor: Sensor) -> None:
        self.sensor, self._briefing = sensor, briefing

    def plan(self, observation: Observation) -> Quintic:
        frame, *inputs = policy_inputs(observation, self._briefing)
        with self._briefing.stages("model"):
            output = choose(hand_set_costs_s, *inputs)
        return frame.completed(output, output.item(9))
