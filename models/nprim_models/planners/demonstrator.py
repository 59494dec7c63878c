"""The expert's labels (the paper's Algorithm 1): it knows only the scan and the tracks, and never retries."""

from dataclasses import dataclass

import numpy as np

from nprim_models.core.geometry import Array
from nprim_models.errors import NoWayForward
from nprim_models.planners.local_frame import LocalFrame
from nprim_models.planners.network_inputs import downsample
from nprim_models.planners.protocol import Briefing, Observation
from nprim_models.planners.track_inputs import encode_tracks, with_tracks
from nprim_models.planners.tracks import NO_TRACKS
from nprim_models.primitives.library import Expert, Labels, Problem
from nprim_models.primitives.solvers import label
from nprim_models.scan import Scan, Sensor
from nprim_models.trajectory import Quintic, coefficients_to_rest

STORED_POINTS = 1024  # of a scan, in each sample: the authors' value
STORED_TRACKS = 16  # the nearest; more are seldom within a primitive's reach, even in the densest crowd


@dataclass(frozen=True)
class Demonstration:
    """One plan of the expert, with all that a training sample stores of it."""

    time_s: float
    origin_W: Array  # (3,)
    R_WV: Array  # (3, 3)
    problem: Problem
    labels: Labels
    choice: int
    coefficients: Array  # (6, 3), in frame V
    tracks: Array  # as `encode_tracks` gives them


class Demonstrator:
    """A planner that flies the expert's best primitive, and keeps each plan in `demonstrations`.

    It asks for tracks only if `uses_tracks` is set, since mapping would slow collection in maps where nothing moves.
    """

    def __init__(
        self, briefing: Briefing, expert: Expert, sensor: Sensor, rng: np.random.Generator, uses_tracks: bool = False
    ) -> None:
        self.sensor = sensor
        self.demonstrations: list[Demonstration] = []
        self._briefing = briefing
        self._expert = expert
        self._rng = rng
        self._uses_tracks = uses_tracks

    def plan(self, observation: Observation) -> Quintic:
        step = self.demonstrate(observation, observation.surroundings.newest)
        if not (step.labels.feasible & step.labels.safe).any():
            raise NoWayForward("no primitive is safe")
        self.demonstrations.append(step)
        library = self._expert.library
        return LocalFrame(observation, self._briefing, library).to_world(step.coefficients, library.duration_s)

    def demonstrate(self, observation: Observation, scan: Scan) -> Demonstration:
        """Label any state, given this scan of it. Where no primitive is safe, the choice has the most clearance."""
        library = self._expert.library
        frame = LocalFrame(observation, self._briefing, library)
        cloud = frame.points(np.concatenate([scan.points_W, self._briefing.fence.points_in_view(scan)]))
        problem = frame.problem(downsample(cloud, STORED_POINTS, self._rng))
        time_s, tracks = observation.time_s, observation.tracks if self._uses_tracks else NO_TRACKS
        labels = with_tracks(label(self._expert, problem), self._expert, tracks, time_s, frame)
        choice = labels.choice(self._expert)
        coefficients = coefficients_to_rest(problem.start, library.end_points_V[choice], library.duration_s)
        rows = encode_tracks(tracks, time_s, frame, STORED_TRACKS)
        return Demonstration(time_s, frame.origin_W, frame.R_WV, problem, labels, choice, coefficients, rows)
