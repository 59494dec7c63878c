"""Scans from the simulated sensors along a scripted flight, with no planner in the loop."""

import numpy as np

from nprim_flight.core.airframe import level_state
from nprim_flight.mapping.local_map import LocalMap
from nprim_models.scan import Sensor
from nprim_sim_workers.core.time_step import STEP_S
from nprim_sim_workers.sensors.model import SensorSetup, build_sensor_model
from nprim_sim_workers.vehicle.conditions import Conditions, Disturbances
from nprim_sim_workers.worlds.ray_caster import cast

GRID = Sensor(rows=120)
MID360 = Sensor(kind="mid360", mount_tilt_deg=-20, mount_position_m=(0.08, 0, 0.1))


def approach(world, sensor, from_m, to_m, speed_mps=1.0, hover_s=0.0, height_m=2.0, seed=0, **conditions):
    """The scans of a level flight along the x axis, and of a hover at its end."""
    rng, position = np.random.default_rng(seed), np.array([from_m, 0.0, height_m])
    air, moving_s, scans = Disturbances(Conditions(**conditions), rng), (to_m - from_m) / speed_mps, []

    def ranges():
        R_WS, p_WS = sensor.pose(np.eye(3), position)
        return cast(world, p_WS, sensor.rays_S @ R_WS.T, sensor.range_m)

    lidar = build_sensor_model(SensorSetup(sensor, world, 0.3, ranges, air, rng))
    for step in range(round((moving_s + hover_s) / STEP_S) + 1):
        position[0] = from_m + speed_mps * min(step * STEP_S, moving_s)
        state = level_state(tuple(position), 0.0, (speed_mps * (0 < step * STEP_S <= moving_s), 0.0, 0.0))
        scans += filter(None, [lidar.poll(step, state, air.estimate(state, step * STEP_S))])
    return scans


def mapped(scans):
    local_map = LocalMap(0.15)
    for scan in scans:
        local_map.add(scan)
        local_map.is_blind(scan.time_s)  # or the oldest scans would drop out of its backlog
    return local_map
