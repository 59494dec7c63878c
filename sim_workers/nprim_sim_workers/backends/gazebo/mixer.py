"""From a command's thrust and torque to the speeds of a multirotor's rotors, as an autopilot's mixer does it."""

import numpy as np

from nprim_flight.core.airframe import THRUST, TORQUE
from nprim_models.core.compiling import compiled
from nprim_models.core.geometry import Array
from nprim_sim_workers.vehicle.multirotor import Multirotor


class Mixer:
    def __init__(self, multirotor: Multirotor) -> None:
        constants = np.array([rotor.thrust_n_per_radps2 for rotor in multirotor.rotors])
        self._tables = np.linalg.pinv(multirotor.effects), multirotor.top_thrusts_n, constants

    def speeds_radps(self, command: Array) -> Array:
        return _speeds_radps(*self._tables, command)


@compiled
def _speeds_radps(shares: Array, top_n: Array, constants: Array, command: Array) -> Array:
    """Yaw gets only the authority that thrust, roll and pitch leave."""
    thrusts_n, yaw = np.empty(len(top_n)), command[TORQUE + 2]
    for i in range(len(top_n)):
        wanted_n = shares[i, 0] * command[THRUST] + shares[i, 1] * command[TORQUE] + shares[i, 2] * command[TORQUE + 1]
        thrusts_n[i] = min(max(wanted_n, 0.0), top_n[i])
        room_n = top_n[i] - thrusts_n[i] if shares[i, 3] * yaw > 0 else thrusts_n[i]
        if abs(shares[i, 3] * yaw) > room_n:
            yaw *= room_n / abs(shares[i, 3] * yaw)
    for i in range(len(top_n)):
        thrusts_n[i] = max(thrusts_n[i] + shares[i, 3] * yaw, 0.0)
    return np.sqrt(thrusts_n / constants)
