"""One flight in a simulator, stepped from outside: a step takes a plan, and runs until the next one is due."""

from functools import partial
from weakref import WeakKeyDictionary

from nprim_models.core.geometry import Array
from nprim_models.errors import NprimError
from nprim_models.planners.protocol import Observation, Planner
from nprim_sim_workers.backends.simulator import SecondOpinion, Simulator
from nprim_sim_workers.core.time_step import STEP_S
from nprim_sim_workers.env.closed_loop import ClosedLoop
from nprim_sim_workers.env.decision import Decision, decide
from nprim_sim_workers.env.flight import Flight, Setup

_LAST_RESET_BY: WeakKeyDictionary[Simulator, int] = WeakKeyDictionary()  # the id of an episode


class Episode:
    """The flight is a pure function of the setup and the decisions."""

    def __init__(self, simulator: Simulator) -> None:
        self._simulator = simulator

    @property
    def time_s(self) -> float:
        """Simulated time since the reset."""
        return (len(self.states) - 1) * STEP_S

    @property
    def states(self) -> Array:
        """(n, STATE_SIZE): the true states so far, STEP_S apart. They are for rewards and judges, never planners."""
        return self._loop.states

    @property
    def distance_left_m(self) -> float:
        """From the true position, in straight lines through the goals that are left."""
        return self._loop.distance_left_m

    @property
    def flight(self) -> Flight | None:
        """The record of the episode, once it is over."""
        return self._loop.flight

    def reset(self, setup: Setup) -> Observation | None:
        """Start a flight, and run until its first plan is due. Returns what `step` does."""
        second_opinion = self._simulator if isinstance(self._simulator, SecondOpinion) else None
        self._loop = loop = ClosedLoop(setup, partial(_first_ranges, self._simulator), second_opinion)
        airframe = setup.vehicle.conditions.true_airframe(setup.vehicle.airframe)
        self._simulator.reset(setup.course.world, airframe, setup.sensor, loop.state[None], setup.vehicle.model)
        _LAST_RESET_BY[self._simulator] = id(self)
        return loop.sense(loop.state) or self._run()

    def step(self, decision: Decision) -> Observation | None:
        """Answer the last observation. Returns the next one, or None if the flight ended first."""
        if self.flight:
            raise RuntimeError("the episode is over; call reset")
        if _LAST_RESET_BY.get(self._simulator, id(self)) != id(self):  # a copied episode has a new simulator
            raise NprimError(
                "another flight has taken over this one's simulator. Gazebo runs once in a process, "
                'so give each environment its own, as with vectorization_mode="async"'
            )
        self._loop.accept(decision)
        return self._run()

    def _run(self) -> Observation | None:
        loop, simulator = self._loop, self._simulator
        while (command := loop.command()) is not None:
            if observation := loop.sense(simulator.step(command[None], loop.wind_W)[0]):
                return observation
        return None


def _first_ranges(simulator: Simulator) -> Array:
    """As a method it would close a reference cycle, and each flight's map would wait for the garbage collector."""
    return simulator.ranges()[0]


def fly(simulator: Simulator, setup: Setup, planner: Planner) -> Flight:
    """Fly a whole episode with this planner."""
    episode = Episode(simulator)
    observation = episode.reset(setup)
    while observation:
        observation = episode.step(decide(planner, observation))
    assert episode.flight is not None
    return episode.flight
