"""Measures the tracker of moving obstacles against the true movers, in tuning worlds.

    python examples/studies/tracking.py                 # the tables of docs/tracking.md
    python examples/studies/tracking.py SCENARIO.toml…  # false tracks in still worlds, such as scans of forests

Among movers, the sensor is carried along a scripted path that weaves from the start to the goal, so that the figures do
not depend on a planner. In still worlds, the scans are those of the default policy's flights.
"""

import math
import time
from collections import defaultdict
from collections.abc import Iterator
from typing import Annotated, Any
from unittest import mock

import numpy as np
import typer

import nprim
from nprim_flight.core.airframe import ATTITUDE, BODY_RATE, GRAVITY_MPS2, POSITION_XYZ, STATE_SIZE, VELOCITY_XYZ
from nprim_flight.mapping.local_map import LocalMap
from nprim_flight.mapping.movers.tracker import MoverTracker
from nprim_models.core.geometry import Array, attitude, matrix_of
from nprim_models.primitives.reach import sensor_for
from nprim_models.scan import Scan, Sensor
from nprim_sim_workers.core.seeds import generator
from nprim_sim_workers.core.time_step import STEP_S
from nprim_sim_workers.sensors.model import SensorSetup, build_sensor_model
from nprim_sim_workers.vehicle.conditions import Conditions, Disturbances
from nprim_sim_workers.vehicle.presets import PRESETS
from nprim_sim_workers.worlds.movers import Movers
from nprim_sim_workers.worlds.ray_caster import cast_sensor
from nprim_sim_workers.worlds.scenario import SCENARIOS, Course
from nprim_sim_workers.worlds.world import World

WORLDS = 4  # of each row
SPEEDS_MPS = {"walkers": 4.0, "crowd-7": 3.0, "crowd-25": 3.0, "cubes-50": 5.0, "cubes-200": 5.0}
STILL = "dense", "thicket", "rooms", "wires"
SENSORS: dict[str, dict[str, Any]] = {  # as `nprim.fly` takes them
    "grid": {},
    "Mid-360": {"sensor": {"kind": "mid360", "mount_tilt_deg": -20}},
    "Mid-360, field": {"preset": "field"},
}
WEAVE_M, WEAVE_S = 1.0, 3.5  # the amplitude and the period of the path's swerves, which bank it by 18 degrees
SURGE_M, SURGE_S = 0.4, 2.6  # likewise along the path, which pitches it by 13 degrees
DRAG_PER_S = 0.3  # which tilts it forward, as the field aircraft's does
BODY_M = 0.35  # whatever comes this near the path is taken out of the world
IN_VIEW_RETURNS = 5  # a mover is in view if it gives this many,
MOVING_MPS = 0.3  # and counts if it is this fast
ON_BODY_M = 0.15  # returns this near a mover are its own
MATCH_M = 0.5  # a track is a mover's if their axes are this close, and its cylinder holds the mover's mid-height
NEAR_M = 5.0  # misses are also counted within this range, where they matter most
TRAIL_M = 0.3  # a mapped point this far from every true surface is part of a trail


def path_states(course: Course, speed_mps: float, phase_rad: float) -> Array:
    """Return the states of the scripted path, STEP_S apart."""
    start, along = np.array(course.start), np.subtract(course.goals[0], course.start)
    times_s = np.arange(0, np.linalg.norm(along) / speed_mps, STEP_S)[:, None]
    ahead = along / np.linalg.norm(along)
    positions = start + ahead * (speed_mps * times_s + SURGE_M * np.sin(math.tau * times_s / SURGE_S))
    positions += np.cross((0, 0, 1), ahead) * WEAVE_M * np.sin(math.tau * times_s / WEAVE_S + phase_rad)
    states = np.zeros((len(times_s), STATE_SIZE))
    states[:, POSITION_XYZ], velocities = positions, np.gradient(positions, STEP_S, axis=0, edge_order=2)
    states[:, VELOCITY_XYZ] = velocities
    thrusts = np.gradient(velocities, STEP_S, axis=0) + DRAG_PER_S * velocities + (0, 0, GRAVITY_MPS2)
    for state, thrust, velocity in zip(states, thrusts, velocities, strict=True):
        up = tuple(thrust / np.linalg.norm(thrust))
        state[ATTITUDE:BODY_RATE] = attitude(up, math.atan2(velocity[1], velocity[0]))
    rotations = np.array([matrix_of(state[ATTITUDE:]) for state in states])
    turns = rotations[:-1].transpose(0, 2, 1) @ rotations[1:]
    states[1:, BODY_RATE:] = turns[:, (2, 0, 1), (1, 2, 0)] / STEP_S
    return states


def cleared(world: World, path: Array) -> World:
    """Return the world without the solids and the movers that the path would hit."""

    def is_clear(**one: Any) -> bool:
        return bool(World(**one).clearance_m(path, STEP_S * np.arange(len(path))).min() > BODY_M)

    tables = zip(("cylinders", "columns", "capsules", "boxes"), world.solids, strict=True)
    solids = {name: rows[[is_clear(**{name: row[None]}) for row in rows]] for name, rows in tables}
    return World(**solids, movers=Movers.of([one for one in world.movers.motions if is_clear(movers=Movers.of([one]))]))


def scripted_scans(scenario: str, sensor_name: str, seed: int) -> tuple[World, list[Scan]]:
    """Return a tuning world, and the scans along the scripted path through it."""
    settings, speed_mps, rng = SENSORS[sensor_name], SPEEDS_MPS[scenario], np.random.default_rng(seed)
    preset = PRESETS[settings.get("preset", "paper")]
    sensor = sensor_for(Sensor(**settings.get("sensor", preset.aircraft.get("sensor", {}))), max(speed_mps, 4.0))
    air = Disturbances(Conditions(**preset.imperfections.get("vehicle", {}).get("conditions", {})), rng)
    course = SCENARIOS[scenario].course(generator("tuning", "world", seed), speed_mps=speed_mps)
    states = path_states(course, speed_mps, rng.uniform(0, math.tau))
    world, scans = cleared(course.world, states[:, POSITION_XYZ].copy()), []

    def ranges() -> Array:
        return cast_sensor(world, sensor, states[step : step + 1], step * STEP_S)[0]

    lidar = build_sensor_model(SensorSetup(sensor, world, 0.15, ranges, air, rng))
    for step, state in enumerate(states):
        scans += filter(None, [lidar.poll(step, state, air.estimate(state, step * STEP_S))])
    return world, scans


def flown_scans(scenario: str, sensor_name: str, seed: int, **settings: Any) -> list[Scan]:
    """Return the scans of the default policy's flight through a tuning world."""
    with mock.patch.object(LocalMap, "add", autospec=True, side_effect=LocalMap.add) as add:
        nprim.fly(scenario=scenario, seed=seed, worlds="tuning", **SENSORS[sensor_name], **settings)
    return [scan for (local_map, scan), _ in add.call_args_list if local_map is add.call_args.args[0]]


def tracked(scans: list[Scan], figures: dict[str, list[float]]) -> Iterator[tuple[Scan, LocalMap]]:
    """Map the scans one by one, and note the CPU time of each in the tracker."""
    local_map, update = LocalMap(0.15), MoverTracker.update

    def timed(*arguments: Any) -> Any:
        began_s, result = time.thread_time(), update(*arguments)
        figures["cpu_ms"].append(1000 * (time.thread_time() - began_s))
        return result

    with mock.patch.object(MoverTracker, "update", timed):
        for scan in scans:
            local_map.add(scan)
            local_map.is_blind(scan.time_s)
            yield scan, local_map


def movers_in_view(world: World, scan: Scan) -> Array:
    """Return whether each mover gave enough returns in a scan."""
    (R_WS, p_WS), movers = scan.pose, world.movers
    points_S, times_s = scan.points_S, scan.point_times_s
    if scan.distant:
        points_S, times_s = np.vstack([points_S, scan.distant[0]]), np.concatenate([times_s, scan.distant[1]])
    points_W = points_S @ R_WS.T + p_WS
    points_W, ages_s = points_W[points_W[:, 2] > ON_BODY_M], scan.time_s - times_s[points_W[:, 2] > ON_BODY_M, None]
    centres, velocities = movers.centres_at(scan.time_s), movers.velocities_at(scan.time_s)
    counts = np.zeros(len(movers))
    for mover in np.flatnonzero(np.linalg.norm(centres - p_WS, axis=1) < scan.sensor.tracked_within_m + 1):
        offsets = np.abs(points_W + ages_s * velocities[mover] - centres[mover])
        counts[mover] = (offsets < movers.half_sizes_m[mover] + ON_BODY_M).all(axis=1).sum()
    return counts >= IN_VIEW_RETURNS


def score(world: World, scans: list[Scan], figures: dict[str, list[float]]) -> None:
    """Add one world's samples to the figures."""
    movers = world.movers
    in_view_s, was_found = np.zeros(len(movers)), np.zeros(len(movers), bool)
    for scan, local_map in tracked(scans, figures):
        tracks, centres, velocities = (
            local_map.tracks,
            movers.centres_at(scan.time_s),
            movers.velocities_at(scan.time_s),
        )
        offsets = tracks.centres_W[:, None] - centres
        apart_m = np.hypot(offsets[..., 0], offsets[..., 1])
        apart_m[np.abs(offsets[..., 2]) > tracks.half_heights_m[:, None] + ON_BODY_M] = np.inf
        is_seen, is_tracked = tracks.seen_s == scan.time_s, (apart_m < MATCH_M).any(axis=0)
        figures["false"] += (apart_m.min(axis=1) >= MATCH_M)[is_seen].tolist()
        for track in np.flatnonzero(is_seen & (apart_m.min(axis=1) < MATCH_M)):
            error_mps = tracks.velocities_W[track] - velocities[apart_m[track].argmin()]
            figures["position_m"].append(apart_m[track].min())
            figures["velocity_mps"].append(np.linalg.norm(error_mps))
            figures["within_sd"] += (np.abs(error_mps[:2]) < 2 * tracks.velocity_sd_mps[track]).tolist()

        counts = movers_in_view(world, scan) & (np.linalg.norm(velocities, axis=1) > MOVING_MPS)
        figures["missed"] += (~is_tracked[counts]).tolist()
        is_near = np.linalg.norm(centres - scan.p_WB, axis=1) < NEAR_M
        figures["missed_near"] += (~is_tracked[counts & is_near]).tolist()
        figures["delay_s"] += in_view_s[counts & is_tracked & ~was_found].tolist()
        in_view_s += counts / scan.sensor.rate_hz
        was_found |= counts & is_tracked
        mapped_W = local_map.points_near(scan.p_WB, NEAR_M)
        mapped_W = mapped_W[mapped_W[:, 2] > TRAIL_M]
        clearances_m = world.clearance_m(mapped_W, scan.time_s) if len(mapped_W) else np.empty(0)
        figures["trail"].append(np.count_nonzero(clearances_m > TRAIL_M))


def moving_row(figures: dict[str, list[float]]) -> str:
    shares = (f"{100 * np.mean(figures[key]):.1f}" for key in ("missed", "missed_near", "false"))
    spreads = (
        "{:.2f}, {:.2f}".format(*np.percentile(figures[key], (50, 90)))
        for key in ("delay_s", "position_m", "velocity_mps")
    )
    rest = f"{100 * np.mean(figures['within_sd']):.0f}", f"{np.mean(figures['trail']):.0f}", cpu_cell(figures)
    return " | ".join([*shares, *spreads, *rest])


def still_row(flights: list[list[Scan]]) -> str:
    figures: dict[str, list[float]] = defaultdict(list)
    ids = [[local_map.tracks.ids for _, local_map in tracked(scans, figures)] for scans in flights]
    false_tracks = sum(len(np.unique(np.concatenate(flight))) for flight in ids)
    return f"{sum(map(len, flights))} | {false_tracks} | {cpu_cell(figures)}"


def cpu_cell(figures: dict[str, list[float]]) -> str:
    return "{:.2f}, {:.2f}".format(*np.percentile(figures["cpu_ms"], (50, 99)))


def main(scenarios: Annotated[list[str] | None, typer.Argument()] = None, worlds: int = WORLDS) -> None:
    if not scenarios:
        print("| Scenario | Sensor | Missed % | Within 5 m | False % | Delay s | Position error m | ", end="")
        print("Velocity error m/s | Within 2 deviations % | Trail | CPU ms |")
    for scenario in () if scenarios else SPEEDS_MPS:
        for sensor_name in SENSORS:
            figures: dict[str, list[float]] = defaultdict(list)
            for seed in range(worlds):
                score(*scripted_scans(scenario, sensor_name, seed), figures)
            print(f"| `{scenario}` | {sensor_name} | {moving_row(figures)} |", flush=True)
    print("| Scenario | Sensor | Scans | False tracks | CPU ms |")
    for scenario in scenarios or STILL:
        for sensor_name in SENSORS:
            flights = [flown_scans(scenario, sensor_name, seed) for seed in range(worlds)]
            print(f"| `{scenario}` | {sensor_name} | {still_row(flights)} |", flush=True)


if __name__ == "__main__":
    typer.run(main)
