"""Several flights in step in one simulator, for those whose cost is for each step and hardly for each drone.

Each flight is the ordinary loop, with a seat for a simulator. They take turns, so none is timed while another runs.
"""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
from greenlet import getcurrent, greenlet

from nprim_flight.core.airframe import COMMAND_SIZE, Airframe
from nprim_models.core.geometry import Array
from nprim_models.scan import Sensor
from nprim_sim_workers.backends.simulator import SIMULATORS, Simulation, Simulator, open_simulator
from nprim_sim_workers.worlds.world import World

T = TypeVar("T")


class _Seat:
    """It hands each request to the leader, and waits for the answer."""

    def __init__(self) -> None:
        self._leader = getcurrent()

    def reset(self, world: World, airframe: Airframe, sensor: Sensor, states: Array) -> None:
        self._leader.switch(("reset", world, airframe, sensor, states[0]))

    def step(self, commands: Array, wind_W: Array) -> Array:
        return self._leader.switch(("step", commands[0], wind_W))

    def ranges(self) -> Array:
        return self._leader.switch(("ranges",))


def fly_together(simulation: Simulation, flights: Sequence[Callable[[Simulator], T]]) -> list[T]:
    """They must share an airframe and a sensor."""
    simulator: Any = open_simulator(simulation)
    if SIMULATORS[simulation.name].drones == 1 or len(flights) == 1:
        return [flight(simulator) for flight in flights]
    pilots = [greenlet(flight) for flight in flights]
    said: list[Any] = [pilot.switch(_Seat()) for pilot in pilots]  # a request, or at last the result
    if seated := [index for index, pilot in enumerate(pilots) if not pilot.dead]:
        _, worlds, airframes, sensors, states = zip(*(said[index] for index in seated), strict=True)
        simulator.reset(worlds, airframes[0], sensors[0], np.array(states))
    answers = np.zeros(len(seated))
    while flying := [(row, index) for row, index in enumerate(seated) if not pilots[index].dead]:
        for row, index in flying:
            said[index] = pilots[index].switch(answers[row : row + 1])
        asking = [(row, said[index]) for row, index in flying if not pilots[index].dead]
        if asking and asking[0][1][0] == "ranges":  # with one sensor, all ask for the same thing in the same turn
            answers = simulator.ranges()
        elif asking:
            commands, winds_W = np.zeros((len(seated), COMMAND_SIZE)), np.zeros((len(seated), 3))
            for row, (_, command, wind_W) in asking:
                commands[row], winds_W[row] = command, wind_W
            answers = simulator.step(commands, winds_W)
    return said
