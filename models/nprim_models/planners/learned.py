"""Flies a TorchScript policy: the network gives nine coefficients, and the present state gives the other nine."""

import numpy as np

from nprim_models.learning.inputs import fit_cloud, network_state, perturb
from nprim_models.learning.policy import Policy
from nprim_models.planners.local_frame import LocalFrame
from nprim_models.planners.protocol import Briefing, Observation
from nprim_models.trajectory import Quintic


class LearnedPlanner:
    def __init__(self, briefing: Briefing, policy: Policy, rng: np.random.Generator, input_noise: float = 0.0) -> None:
        self.sensor = policy.card.sensor
        self._briefing = briefing
        self._policy = policy
        self._rng = rng
        self._input_noise = input_noise

    def plan(self, observation: Observation) -> Quintic:
        card = self._policy.card
        frame = LocalFrame(observation, self._briefing, card.library)
        _, velocity, acceleration = frame.start
        cloud = frame.cloud()
        state = network_state(velocity, acceleration, frame.goal)
        if self._input_noise:
            cloud, state = perturb(cloud, self._input_noise, self._rng), perturb(state, self._input_noise, self._rng)
        learned = self._policy.infer(fit_cloud(cloud, card.points, self._rng), state)
        return frame.to_world(np.vstack([learned, acceleration / 2, velocity, np.zeros(3)]), card.library.duration_s)
