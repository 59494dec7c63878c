"""Timed flights through tuning worlds, in this process. It needs only what the light install has, and torch."""

from dataclasses import dataclass
from time import perf_counter
from typing import Any

import numpy as np

from nprim_models.learning.policy import Policy
from nprim_models.planners.protocol import Briefing
from nprim_orchestrator.campaign import variants_of
from nprim_orchestrator.trials import Folders, resolve
from nprim_sim_workers.episode import fly
from nprim_sim_workers.jobs.planner_registry import build
from nprim_sim_workers.seeds import generator
from nprim_sim_workers.simulator import open_simulator


@dataclass(frozen=True)
class Timing:
    plan_ms: float  # the median
    plan_p99_ms: float
    ms_per_s: float  # of planning, for each second flown
    real_time_factor: float
    sensor: str


def timed(planner: str, flights: int, **campaign: Any) -> Timing:
    """After one more flight, which compiles and loads."""
    resolved = resolve(variants_of({"planners": [planner], "worlds": "tuning", **campaign}, "", {}), Folders())
    (trial,) = resolved.trials
    policy = Policy(resolved.files[trial.policy_sha256], planner) if trial.policy_sha256 else None
    simulator, plans_s, totals_s = open_simulator(trial.simulation), [], np.zeros(3)
    for seed in range(flights + 1):
        began_s, course, rng = perf_counter(), trial.course(seed), generator("tuning", "planner", seed)
        briefing = Briefing(trial.speed_mps, trial.vehicle.airframe.radius_m, course.fence)
        flight = fly(simulator, course, *build(trial, briefing, policy, rng), trial.vehicle, trial.speed_mps, rng)
        if seed:
            plans_s += flight.plan_s
            totals_s += flight.busy_s, flight.score.time_s, perf_counter() - began_s
    (busy_s, flown_s, wall_s), (median_s, p99_s), sensor = totals_s, np.percentile(plans_s, [50, 99]), trial.sensor
    rays = f"{sensor.columns * sensor.rows:,} rays at {sensor.rate_hz:g} Hz"
    return Timing(1e3 * median_s, 1e3 * p99_s, 1e3 * busy_s / flown_s, flown_s / wall_s, rays)
