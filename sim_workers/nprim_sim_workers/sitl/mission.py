"""The mission that flies a benchmark's course."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from nprim_models.errors import InputError
from nprim_sim_workers.jobs.trial import Trial
from nprim_sim_workers.sitl import injection
from nprim_sim_workers.sitl.body import LEGS_M
from nprim_sim_workers.worlds.scenario import Course


def require_clear_take_off(trial: Trial, course: Course) -> None:
    """Raise `InputError` if an obstacle stands between the floor and the start, which the aircraft climbs to.

    Movers count where they are at time zero, since they wait there for the take-off.
    """
    radius_m = trial.vehicle.airframe.radius_m
    climb = np.linspace((*course.start[:2], radius_m + LEGS_M), course.start, math.ceil(course.start[2] / radius_m) + 1)
    if course.world.clearance_m(climb, 0.0).min() <= radius_m:
        raise InputError(f"SITL takes off from the floor, and in {trial.scenario_name} an obstacle is under the start")


def mission_for(trial: Trial, course: Course, lidar_network: Mapping[str, Any]) -> dict[str, Any]:
    """Return the keys of a mission file that flies this course, with the lidar at these network addresses."""
    airframe, sensor = trial.vehicle.airframe, trial.sensor
    ground_W = np.array([*course.start[:2], airframe.radius_m + LEGS_M])
    lidar = {**lidar_network, "tilt_deg": sensor.mount_tilt_deg, "position_m": sensor.mount_position_m}
    low, high = (np.array(corner) - ground_W for corner in (course.fence.min, course.fence.max))
    if trial.sitl and trial.sitl.fault == "fence":
        high[2] = course.start[2] - ground_W[2] + injection.CEILING_M
    return {
        "speed_mps": trial.speed_mps,
        "take_off_m": float(course.start[2] - ground_W[2]),
        "tolerance_m": max(0.3, course.tolerance_m / 2),  # the rest is for the error of PX4's estimate
        "goals": [
            dict(zip(("east_m", "north_m", "up_m"), (goal - ground_W).tolist(), strict=True))
            for goal in np.array(course.goals)
        ],
        "fence": {"min": low.tolist(), "max": high.tolist()},
        "aircraft": airframe.model_dump() | {"control": trial.vehicle.controller, "lidar": lidar},
    }
