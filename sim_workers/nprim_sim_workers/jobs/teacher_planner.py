"""The teacher as a planner in a benchmark: what a policy could reach if it saw the true world."""

from nprim_flight.control.envelope import Envelope
from nprim_models.planners.policy_inputs import policy_inputs
from nprim_models.planners.protocol import Briefing, Observation
from nprim_models.scan import Sensor
from nprim_models.trajectory import Quintic
from nprim_sim_workers.teacher.costs import Teaching
from nprim_sim_workers.teacher.teacher import Teacher
from nprim_sim_workers.worlds.scenario import Course


class TeacherPlanner:
    """The planner `teacher`. It needs a sensor all the same, for the guard and for the cost of unseen space."""

    def __init__(self, briefing: Briefing, course: Course, envelope: Envelope, sensor: Sensor) -> None:
        self.sensor = sensor
        self._briefing = briefing
        self._teacher = Teacher(course, briefing.radius_m, envelope, Teaching())
        self.locate = self._teacher.locate

    def plan(self, observation: Observation) -> Quintic:
        inputs = policy_inputs(observation, self._briefing)
        return self._teacher.plan(observation, inputs, self._teacher.costs_s(observation, inputs))
