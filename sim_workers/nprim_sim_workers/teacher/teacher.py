"""The teacher of one flight: it puts the true world into the terms of each plan, and labels the primitives."""

from itertools import pairwise

import numpy as np

from nprim_flight.control.envelope import Envelope
from nprim_flight.mapping.local_map import LocalMap
from nprim_models.core.geometry import Array, columns_of
from nprim_models.planners.policy_inputs import PolicyInputs
from nprim_models.planners.protocol import Observation
from nprim_models.policies.ranker.choice import around, arrival, blended
from nprim_models.policies.ranker.features import view_of
from nprim_models.primitives.velocity_changes import LATTICE, situation_of
from nprim_models.trajectory import Quintic
from nprim_sim_workers.teacher.costs import Teaching
from nprim_sim_workers.teacher.field import CELL_M, Field
from nprim_sim_workers.teacher.lookahead import FUTURE_STEP, FUTURE_STEPS, Truth, costs_of
from nprim_sim_workers.teacher.unseen import unseen_shares
from nprim_sim_workers.worlds.scenario import Course

_EFFORT_SHARE = 0.7  # of the envelope's level acceleration: the speed limit retimes a plan that takes over 0.75
_MOVER_REACH = 9.0  # library units: a mover that never comes this near to the start cannot be met
_NO_COST_TO_GO = np.empty((0, 0, 0), np.float32)


class Teacher:
    """Knows the course's true world, its movers' futures, and what the aircraft can follow."""

    def __init__(self, course: Course, radius_m: float, envelope: Envelope, teaching: Teaching) -> None:
        self._course, self._radius_m, self._weights = course, radius_m, teaching.weights
        self._limits = _EFFORT_SHARE * envelope.accelerations_mps2[0], float(envelope.jerk_mps3)
        self._legs = {goal: np.array(start) for start, goal in pairwise([course.start, *course.goals])}
        self._goal, self._field = course.goals[0], dict[tuple[float, ...], Field]()
        self._position_W: Array | None = None

    def locate(self, position_W: Array) -> None:
        """Take the true position. The map drifts with the estimated one, so the labels must drift with it too."""
        self._position_W = position_W.copy()

    def costs_s(self, observation: Observation, inputs: PolicyInputs, rows: Array = LATTICE) -> Array:
        """Return how much more each primitive costs than the best of them."""
        situation, frame, goal = situation_of(inputs.state), inputs.frame, tuple(observation.goal_W.tolist())
        is_waypoint = goal not in self._legs  # of the guard's router
        self._goal = self._goal if is_waypoint else goal
        if self._goal not in self._field:
            leg = self._legs[self._goal], np.array(self._goal)
            self._field = {self._goal: Field(self._course.world, self._course.fence, *leg, self._weights)}
        field, to_world = self._field[self._goal], situation.size_m * frame.R_WV
        origin_W = frame.origin_W + (0.0 if self._position_W is None else self._position_W - observation.measured[0])
        truth = Truth(
            field.clearance_m,
            _NO_COST_TO_GO if is_waypoint else field.cost_to_go_s(situation.required_m),
            columns_of(field.R_WG.T @ to_world / CELL_M),
            tuple(field.in_cells(origin_W).tolist()),
            columns_of(to_world),
            *self._futures(observation.time_s, situation.rate_hz, origin_W, _MOVER_REACH * situation.size_m),
            *self._limits,
        )
        assert isinstance(observation.surroundings, LocalMap)
        seen, start_W = observation.surroundings.seen, tuple(frame.origin_W.tolist())
        unseen = unseen_shares(seen, situation, rows, truth.world_axes, start_W, self._radius_m)
        return costs_of(truth, situation, self._weights, rows, self._weights.rejected_s * unseen)

    def plan(self, observation: Observation, inputs: PolicyInputs, costs_s: Array) -> Quintic:
        """Return the teacher's own plan, given its costs of the lattice. It refines and arrives as the policy does."""
        view = view_of(inputs.points, inputs.state, inputs.tracks)
        if not len(output := arrival(view)):
            rows = around(LATTICE[costs_s.argmin()])
            output = blended(view, rows, self.costs_s(observation, inputs, rows))
        return inputs.frame.completed(output, output.item(9))

    def _futures(self, time_s: float, rate_hz: float, origin_W: Array, reach_m: float) -> tuple[Array, Array]:
        movers = self._course.world.movers
        if not movers:
            return np.empty((0, FUTURE_STEPS, 3)), np.empty((0, 4))
        times_s = time_s + FUTURE_STEP / rate_hz * np.arange(FUTURE_STEPS)
        offsets = np.stack([movers.centres_at(one_s) for one_s in times_s], axis=1) - origin_W
        reached_m = reach_m * np.linspace(0.25, 1.5, FUTURE_STEPS).clip(max=1)
        is_near = (np.linalg.norm(offsets[..., :2], axis=2) < reached_m).any(axis=1)
        return offsets[is_near], np.column_stack([movers.half_sizes_m, movers.is_round])[is_near]
