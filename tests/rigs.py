"""Small set-ups that several test files share."""

from functools import cache

import numpy as np
from hypothesis import strategies

from nprim_flight.control.braking import free_stop
from nprim_flight.control.timed_trajectory import TimedTrajectory
from nprim_flight.core.airframe import level_state
from nprim_flight.mapping.local_map import LocalMap
from nprim_flight.safety.full_guard import FullGuard
from nprim_flight.safety.speed_limit import SpeedLimited
from nprim_models.planners.expert import ExpertPlanner
from nprim_models.planners.fence import Fence
from nprim_models.planners.policy_inputs import SENSOR
from nprim_models.planners.protocol import Briefing, SelfPacedPlanner
from nprim_models.policies.planners import MapPlanner
from nprim_models.policies.policy import Policy
from nprim_models.policies.shipped import SHIPPED_POLICIES
from nprim_models.primitives.library import Expert
from nprim_models.primitives.reach import sensor_for
from nprim_models.scan import Scan, Sensor
from nprim_models.training.dataset import shard_name
from nprim_orchestrator.campaigns.campaign import variants_of
from nprim_orchestrator.campaigns.trials import Folders, resolve
from nprim_sim_workers.backends.simulator import Simulation, open_simulator
from nprim_sim_workers.core.seeds import generator
from nprim_sim_workers.env.episode import fly
from nprim_sim_workers.env.flight import Setup
from nprim_sim_workers.jobs.benchmark import Result
from nprim_sim_workers.jobs.collection import Collection
from nprim_sim_workers.jobs.collector import Collector
from nprim_sim_workers.vehicle.vehicle import Vehicle
from nprim_sim_workers.worlds.scenario import SCENARIOS, Course
from nprim_sim_workers.worlds.world import World

BRIEFING = Briefing(speed_mps=4.0, radius_m=0.15, fence=Fence())
NATIVE = Simulation()
VEHICLE = Vehicle()

rngs = strategies.integers(0, 2**32).map(np.random.default_rng)

EXPERTS = Collection(pilot="expert")  # the quickest to collect


def scan_of(points_W, time_s=0.0):
    """From a sensor at the world's origin, so that its points are the world's."""
    points = np.array(points_W, float).reshape(-1, 3)
    return Scan(Sensor(), time_s, np.eye(3), np.zeros(3), points, np.full(len(points), time_s))


def map_of(*point_sets):
    """A map that has had one scan of each set, a tenth of a second apart."""
    local_map = LocalMap(BRIEFING.radius_m)
    for tenth, points_W in enumerate(point_sets):
        local_map.add(scan_of(points_W, tenth / 10))
    return local_map


@cache
def shipped(name):
    return Policy(SHIPPED_POLICIES[name].read_bytes(), name)


def full_guard(briefing=BRIEFING, vehicle=VEHICLE, sensor=SENSOR):
    return FullGuard(briefing, vehicle.envelope, sensor)


def hover_off_plan(guard, error_m, from_s, to_s):
    """Show the guard an aircraft that hovers this far beside its reference."""
    hover = TimedTrajectory(0.0, free_stop(np.zeros((3, 3))), 0.0)
    for time_s in np.arange(from_s, to_s, 0.02):
        guard.update(time_s, level_state((0.0, error_m, 0.0), 0.0), hover, 0.02, LocalMap(BRIEFING.radius_m))


def fly_default(course, speed_mps=4.0, sensor=SENSOR, vehicle=VEHICLE, guarded=True):
    """The shipped default, behind the full guard."""
    briefing = Briefing(speed_mps, 0.15, course.fence)
    planner = MapPlanner(briefing, shipped("neural-primitive"), sensor_for(sensor, speed_mps), np.random.default_rng(0))
    planner = SpeedLimited(planner, speed_mps, vehicle.envelope)
    return fly_with(
        course,
        planner,
        full_guard(briefing, vehicle, planner.sensor) if guarded else None,
        vehicle=vehicle,
        speed_mps=speed_mps,
    )


def tuning_course(scenario, seed):
    return SCENARIOS[scenario].course(generator("tuning", "world", seed))


def dense(seed):
    return tuning_course("dense", seed)


def course(*goals, world=None, heading_rad=0.0, fence=BRIEFING.fence, tolerance_m=1.0):
    return Course(world or World(), (0.0, 0.0, 3.0), heading_rad, goals, tolerance_m, fence)


def fly_with(course, planner=None, guard=None, simulation=NATIVE, vehicle=VEHICLE, speed_mps=4.0, observer=None):
    """The expert flies, unless another planner is given."""
    briefing = Briefing(speed_mps, 0.15, course.fence)
    planner = planner or SpeedLimited(ExpertPlanner(briefing, Expert(), Sensor()), speed_mps, vehicle.envelope)
    rng, is_self_paced = np.random.default_rng(0), isinstance(planner, SelfPacedPlanner)
    setup = Setup(course, planner.sensor, vehicle, speed_mps, rng, guard, is_self_paced, observer=observer)
    return fly(open_simulator(simulation), setup, planner)


def resolved(classes=None, /, **campaign):
    return resolve(variants_of(campaign, "", {}), Folders(classes=classes or {}))


def trials_of(**campaign):
    return resolved(**campaign).trials


def trial(**changes):
    return trials_of(planners=["expert"])[0].model_copy(update=changes)


def flown(outcome="success", **measures):
    return Result({"outcome": outcome, **measures}, np.array([[-32, 0, 3], [0, 1, 3]], np.float32))


def write_dataset(folder, shards, collection=None):
    collector = Collector(collection or EXPERTS)
    for index in range(shards):
        (folder / shard_name(index)).write_bytes(collector.run(index).content)
    return folder
