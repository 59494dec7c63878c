"""The planners of the built-in policies. A network gives nine coefficients, and the start gives the other nine."""

import numpy as np

from nprim_models.core.geometry import Array
from nprim_models.planners.local_frame import LocalFrame
from nprim_models.planners.network_inputs import fit_cloud, network_state, perturb
from nprim_models.planners.policy_inputs import policy_inputs
from nprim_models.planners.protocol import Briefing, Observation
from nprim_models.policies.policy import Policy
from nprim_models.primitives.velocity_changes import REACH_M, TIME_SCALE
from nprim_models.scan import Sensor
from nprim_models.trajectory import Quintic


class PolicyPlanner:
    """What the planners of all policies share. `input_noise` is a proportion of each input value."""

    def __init__(
        self, briefing: Briefing, policy: Policy, sensor: Sensor, rng: np.random.Generator, input_noise: float = 0.0
    ) -> None:
        self.sensor = sensor
        self._briefing, self._policy, self._rng, self._input_noise = briefing, policy, rng, input_noise

    def _noisy(self, values: Array) -> Array:
        return perturb(values, self._input_noise, self._rng) if self._input_noise else values


class Npe2ePlanner(PolicyPlanner):
    """Flies the paper's network, which is given only the newest scan and plans primitives of one fixed length."""

    def plan(self, observation: Observation) -> Quintic:
        metadata = self._policy.metadata
        assert metadata.points is not None
        frame = LocalFrame(observation, self._briefing, metadata.library)
        cloud = fit_cloud(self._noisy(frame.cloud()), metadata.points, self._rng)
        state = self._noisy(network_state(frame.start[1], frame.start[2], frame.goal))
        with self._briefing.stages("model"):
            learned = self._policy.infer(cloud[None], state[None])
        return frame.completed(learned[0], metadata.library.duration_s)


class MapPlanner(PolicyPlanner):
    """Flies the default policy on the map's points. Primitives, and the range of those points, grow with the pace."""

    def plan(self, observation: Observation) -> Quintic:
        metadata = self._policy.metadata
        frame, points, state, tracks = policy_inputs(observation, self._briefing, metadata.sensor.range_m)
        if self._input_noise:
            points, state[:REACH_M] = self._noisy(points), self._noisy(state[:REACH_M])
        inputs = (points, state, tracks) if metadata.takes_tracks else (points, state[:TIME_SCALE])
        with self._briefing.stages("model"):
            output = self._policy.infer(*inputs)
        return frame.completed(output, output.item(9))
