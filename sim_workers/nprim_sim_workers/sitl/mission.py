"""The mission that flies a benchmark's course, and the course by which a user's own mission is judged."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from nprim_flight.missions.mission import Mission
from nprim_models.core.geometry import Array
from nprim_models.core.settings import parse
from nprim_models.errors import InputError
from nprim_sim_workers.jobs.trial import Trial
from nprim_sim_workers.sitl import injection
from nprim_sim_workers.sitl.legs import Legs, legs_of
from nprim_sim_workers.worlds.scenario import Course
from nprim_sim_workers.worlds.sites import decode_site

_ESTIMATE_ERROR_M = 0.5  # the judge adds this to a mission's tolerance, which the program applies to PX4's estimate
_ANY_LIDAR = {"address": "127.0.0.1"}  # for a mission that is only checked


def course_for(trial: Trial, seed: int, files: Mapping[str, bytes]) -> Course:
    """Return the scenario's course, with the take-off, the goals and the fence of the user's mission if there is one.

    Raises:
        InputError: The mission is wrong, or one of its goals is under the ground.
    """
    course = trial.course(seed, files)
    if not (trial.sitl and trial.sitl.mission):
        return course
    name, mission = trial.sitl.mission_name, _checked(trial, course)
    route = mission.route(tuple(_standing_place(trial, course).tolist()), None)
    if route.above_ground_m and not (trial.scenario.site_file or trial.scenario.has_level_floor):
        raise InputError(f"{name} has goals above the terrain, and {trial.scenario_name} has no one ground under them")
    goals = np.array(route.goals_W)
    for number, (goal, asked) in enumerate(zip(goals, mission.goals, strict=True), 1):
        ground_m = _ground_m(trial, files, goal)
        if asked.above_ground_m:
            goal[2] = ground_m + asked.above_ground_m
        elif goal[2] < ground_m + mission.aircraft.radius_m:
            cure = "raise it, or give it as above_ground_m"
            raise InputError(f"{name}: goal {number} is in the ground of {trial.scenario_name}; {cure}")
    stops = {"start": route.hover_W, "goals": tuple(map(tuple, goals.tolist())), "fence": route.fence}
    return replace(course, **stops, tolerance_m=mission.tolerance_m + _ESTIMATE_ERROR_M)  # type: ignore[arg-type]


def require_flyable(trial: Trial, seed: int, files: Mapping[str, bytes]) -> None:
    """Raise `InputError` if the mission is wrong, or an obstacle stands between the ground and the top of the climb.

    Movers count where they are at time zero, since they wait there for the take-off.
    """
    course, radius_m = course_for(trial, seed, files), trial.vehicle.airframe.radius_m
    _checked(trial, course)
    ground_W = Legs(radius_m, course.world).place_under(course.start)  # from where its sphere is clear of the ground
    climb = np.linspace(ground_W, course.start, math.ceil((course.start[2] - ground_W[2]) / radius_m) + 1)
    if course.world.clearance_m(climb, 0.0).min() <= radius_m:
        where = "in the way of the take-off" if trial.sitl and trial.sitl.mission else "under the start"
        raise InputError(f"SITL takes off from the ground, and in {trial.scenario_name} an obstacle is {where}")


def _checked(trial: Trial, course: Course) -> Mission:
    source = trial.sitl.mission_name if trial.sitl else ""
    return parse(Mission, mission_for(trial, course, _ANY_LIDAR), source)


def _standing_place(trial: Trial, course: Course) -> Array:
    return legs_of(trial.vehicle, trial.simulation, course.world).place_under(course.start)


def _ground_m(trial: Trial, files: Mapping[str, bytes], place: Array) -> float:
    """Beside a scan, the ground is the floor."""
    sha256 = trial.scenario.site_sha256
    return float(np.nan_to_num(decode_site(files[sha256]).ground_at(place))) if sha256 else 0.0


def mission_for(trial: Trial, course: Course, lidar_network: Mapping[str, Any]) -> dict[str, Any]:
    """Return the keys of a mission file that flies this course, with the lidar at these network addresses."""
    airframe, sensor = trial.vehicle.airframe, trial.sensor
    ground_W = _standing_place(trial, course)
    lidar = {**lidar_network, "tilt_deg": sensor.mount_tilt_deg, "position_m": sensor.mount_position_m}
    low, high = (np.array(corner) - ground_W for corner in (course.fence.min, course.fence.max))
    if trial.sitl and trial.sitl.fault == "fence":
        high[2] = course.start[2] - ground_W[2] + injection.CEILING_M
    keys = {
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
    if trial.sitl and trial.sitl.mission:
        kept = ("speed_mps", "aircraft", *["fence"] * (trial.sitl.fault == "fence"))
        return trial.sitl.mission | {key: keys[key] for key in kept}
    return keys
