"""Flies any network that declares its input and output."""

import numpy as np

from nprim_models.core.geometry import Array
from nprim_models.planners.local_frame import LocalFrame
from nprim_models.planners.network_inputs import downsample, network_state
from nprim_models.planners.network_io import coefficients_to, encode_cloud
from nprim_models.planners.protocol import Briefing, Observation
from nprim_models.policies.planners import PolicyPlanner
from nprim_models.policies.policy import Policy
from nprim_models.policies.virtual_sensor import as_seen_by
from nprim_models.scan import Sensor
from nprim_models.trajectory import Quintic


class CustomPlanner(PolicyPlanner):
    """Gives the network its inputs as a dataset or the Gymnasium environment does, and flies its output."""

    def __init__(
        self, briefing: Briefing, policy: Policy, sensor: Sensor, rng: np.random.Generator, input_noise: float = 0.0
    ) -> None:
        super().__init__(briefing, policy, sensor, rng, input_noise)
        # The self-test's clouds may be too small to be downsampled, and nothing may be compiled first in the air.
        downsample(np.zeros((2, 3), np.float32), 1, np.random.default_rng(0))

    def plan(self, observation: Observation) -> Quintic:
        metadata = self._policy.metadata
        interface, library = metadata.interface, metadata.library
        assert interface is not None
        frame = LocalFrame(observation, self._briefing, library)
        cloud_V = self._noisy(frame.points(self._cloud_W(observation)))
        encoded = encode_cloud(cloud_V, interface.input, interface.input_shape, metadata.sensor, library, self._rng)
        state = self._noisy(network_state(frame.start[1], frame.start[2], frame.goal))
        with self._briefing.stages("model"):
            output = self._policy.infer(encoded[None], state[None]).ravel()
        if interface.output == "coefficients":
            return frame.completed(output, library.duration_s)
        return frame.to_world(coefficients_to(output, frame.start, library), library.duration_s)

    def _cloud_W(self, observation: Observation) -> Array:
        """The newest scan and the fence, as the sensor that the network was trained with would see them."""
        scan = as_seen_by(self._policy.metadata.sensor, observation.surroundings.newest)
        return np.concatenate([scan.points_W, self._briefing.fence.points_in_view(scan)])
