"""Several episodes in one simulator, for those such as Isaac Lab whose cost is for each step and not for each drone."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from nprim_flight.core.airframe import COMMAND_SIZE
from nprim_models.core.geometry import Array
from nprim_models.planners.protocol import Observation, Planner
from nprim_sim_workers.backends.simulator import SIMULATORS, Simulation, open_simulator
from nprim_sim_workers.env.closed_loop import ClosedLoop
from nprim_sim_workers.env.decision import Decision, decide
from nprim_sim_workers.env.episode import fly
from nprim_sim_workers.env.flight import Flight, Setup


class VectorEpisode:
    """`Episode` for a batch that shares one clock, airframe and sensor. Observations and decisions go by index."""

    def __init__(self, simulator: Any) -> None:
        """The simulator's `reset` must take a world, and its `step` a wind, for each drone."""
        self._simulator = simulator

    @property
    def flights(self) -> list[Flight | None]:
        """The record of each episode that is over."""
        return [loop.flight for loop in self._loops]

    def reset(self, setups: Sequence[Setup]) -> dict[int, Observation]:
        """Start all flights, and run until a plan is due. Returns what `step` does."""
        self._loops = [ClosedLoop(setup, partial(self._ranges_of, index)) for index, setup in enumerate(setups)]
        vehicle, states = setups[0].vehicle, np.array([loop.state for loop in self._loops])
        worlds = [setup.course.world for setup in setups]
        self._simulator.reset(worlds, vehicle.conditions.true_airframe(vehicle.airframe), setups[0].sensor, states)
        return self._sense(states) or self.step({})

    def step(self, decisions: Mapping[int, Decision]) -> dict[int, Observation]:
        """Answer each of the last observations. Returns those that are due next, or none once all flights are over."""
        for index, decision in decisions.items():
            self._loops[index].accept(decision)
        while True:
            commands = np.zeros((len(self._loops), COMMAND_SIZE))  # a drone whose flight is over falls, unobserved
            for index, loop in enumerate(self._loops):
                if not loop.flight and (command := loop.command()) is not None:
                    commands[index] = command
            if all(self.flights):
                return {}
            winds_W = np.array([loop.wind_W for loop in self._loops])
            if observations := self._sense(self._simulator.step(commands, winds_W)):
                return observations

    def _sense(self, states: Array) -> dict[int, Observation]:
        self._ranges: Array | None = None
        flying = ((index, loop) for index, loop in enumerate(self._loops) if not loop.flight)
        return {index: observation for index, loop in flying if (observation := loop.sense(states[index]))}

    def _ranges_of(self, index: int) -> Array:
        """The simulator casts every drone's rays at once."""
        if self._ranges is None:
            self._ranges = self._simulator.ranges()
        return self._ranges[index]


def fly_all(simulation: Simulation, setups: Sequence[Setup], planners: Sequence[Planner]) -> list[Flight]:
    """Fly each setup with its planner: as one batch where the simulator gains by that, and otherwise in turn."""
    simulator = open_simulator(simulation)
    if SIMULATORS[simulation.name].drones == 1 or len(setups) < 2:
        return [fly(simulator, setup, planner) for setup, planner in zip(setups, planners, strict=True)]
    episodes = VectorEpisode(simulator)
    due = episodes.reset(setups)
    while due:
        due = episodes.step({index: decide(planners[index], observation) for index, observation in due.items()})
    return [flight for flight in episodes.flights if flight]
