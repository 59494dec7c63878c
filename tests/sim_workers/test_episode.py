"""The episode, stepped from outside."""

import numpy as np
import pytest

from nprim_flight.safety.speed_limit import SpeedLimited
from nprim_models.errors import HarnessError, NoWayForward, NprimError
from nprim_models.planners.expert import ExpertPlanner
from nprim_models.planners.straight import StraightPlanner
from nprim_models.primitives.library import Expert, Library
from nprim_models.scan import Sensor
from nprim_sim_workers.backends.simulator import start_simulator
from nprim_sim_workers.env.decision import Decision, decide
from nprim_sim_workers.env.episode import Episode, fly
from nprim_sim_workers.env.flight import Setup
from nprim_sim_workers.env.vector import VectorEpisode
from nprim_sim_workers.vehicle.vehicle import Vehicle
from rigs import BRIEFING, NATIVE, dense

GUSTY = Vehicle(conditions={"gust_mps": 1.0, "position_noise_m": 0.01})
EXPERT = SpeedLimited(ExpertPlanner(BRIEFING, Expert(), Sensor()), 4.0, GUSTY.envelope)
STRAIGHT = StraightPlanner(BRIEFING, Library(), Sensor())


def setup(seed, **changes):
    return Setup(dense(seed), Sensor(), GUSTY, 4.0, np.random.default_rng(seed), **changes)


class SeparateDrones:
    """A batched simulator made of one native simulator for each drone."""

    def reset(self, worlds, airframe, sensor, states):
        self.simulators = [start_simulator(NATIVE) for _ in worlds]
        for simulator, world, state in zip(self.simulators, worlds, states, strict=True):
            simulator.reset(world, airframe, sensor, state[None])

    def step(self, commands, winds_W):
        each = zip(self.simulators, commands, winds_W, strict=True)
        return np.concatenate([simulator.step(command[None], wind_W) for simulator, command, wind_W in each])

    def ranges(self):
        return np.concatenate([simulator.ranges() for simulator in self.simulators])


def test_the_same_decisions_give_the_same_flight_with_no_planner_at_hand():
    episode, decisions = Episode(start_simulator(NATIVE)), []
    observation = episode.reset(setup(0))
    while observation:
        assert observation.time_s == pytest.approx(episode.time_s + GUSTY.navigation.delay_s)
        decisions.append(decide(EXPERT, observation))
        observation = episode.step(decisions[-1])
    first = episode.flight
    assert first.outcome == "success" and first.replans == len(decisions) > 100

    episode.reset(setup(0))
    for decision in decisions:
        episode.step(decision)
    np.testing.assert_array_equal(episode.flight.states, first.states)
    with pytest.raises(RuntimeError, match="reset"):
        episode.step(Decision(None))


def test_a_batch_flies_each_drone_as_it_would_fly_alone():
    planners, batch = [EXPERT, STRAIGHT, EXPERT], VectorEpisode(SeparateDrones())
    due = batch.reset([setup(seed) for seed in range(3)])
    while due:
        due = batch.step({index: decide(planners[index], observation) for index, observation in due.items()})
    assert [flight.outcome for flight in batch.flights] == ["success", "collision", "success"]
    for seed, flight in enumerate(batch.flights):
        np.testing.assert_array_equal(flight.states, fly(start_simulator(NATIVE), setup(seed), planners[seed]).states)


def test_when_each_plan_is_judged_none_is_asked_for_after_a_collision():
    asked_late = []
    for seed in range(6):
        for judges_each_plan in (False, True):
            episode = Episode(start_simulator(NATIVE))
            observation = episode.reset(setup(seed, judges_each_plan=judges_each_plan))
            while observation:
                asked_s, observation = episode.time_s, episode.step(decide(STRAIGHT, observation))
            asked_late += [judges_each_plan] * (asked_s >= episode.flight.score.time_s)
    assert set(asked_late) == {False}


@pytest.mark.parametrize(
    ("error", "ending"),
    [(NoWayForward("a wall"), ("stuck", "a wall")), (KeyError("x"), ("planner_error", "KeyError: 'x'"))],
)
def test_a_planners_error_ends_only_its_flight(error, ending):
    episode = Episode(start_simulator(NATIVE))
    episode.reset(setup(0))
    assert episode.step(Decision(None, error=error)) is None
    assert (episode.flight.outcome, episode.flight.detail) == ending


def test_a_fault_of_the_harness_is_not_charged_to_the_planner():
    episode = Episode(start_simulator(NATIVE))
    episode.reset(setup(0))
    with pytest.raises(HarnessError):
        episode.step(Decision(None, error=HarnessError("the bridge broke")))


def test_an_episode_whose_simulator_was_taken_over_does_not_fly_on_in_another_world():
    simulator = start_simulator(NATIVE)
    first, second = Episode(simulator), Episode(simulator)
    first.reset(setup(0))
    second.reset(setup(1))
    with pytest.raises(NprimError, match="taken over"):
        first.step(Decision(None))
