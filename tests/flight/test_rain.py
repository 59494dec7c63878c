"""Untagged false returns, from rain or dust, in all that is built from scans."""

import math
from dataclasses import replace

import numpy as np
import pytest

import nprim
from bench_top import BenchTop, mission_to
from nprim_flight.core.airframe import level_state
from nprim_flight.drivers.livox.packets import LAYOUTS, MILLIMETRES, POINTS_PER_PACKET, encode_packets
from nprim_flight.estimation.deskewing import ScanAssembler
from nprim_flight.mapping.local_map import LocalMap
from nprim_sim_workers.vehicle.conditions import Conditions, Disturbances
from nprim_sim_workers.vehicle.vehicle import Vehicle
from nprim_sim_workers.worlds.world import World
from scanning import GRID, MID360, approach, mapped

BOTH = pytest.mark.parametrize("sensor", [GRID, MID360], ids=["grid", "mid360"])
WALL = World(columns=np.array([[1.0, 0, 1, 20, 0, 20]]))  # its face is at x = 0
WIRES = {"level": (0, 4, 0), "upright": (0, 0, 2), "slanting": (0, 2, 2)}
ON_THE_WIRE = np.array([0.0, 0.03, 2.04])


def wire(name, radius_m=0.01):
    return World(capsules=np.array([[*(ON_THE_WIRE - WIRES[name]), *(ON_THE_WIRE + WIRES[name]), radius_m]]))


def false_points(local_map, world):
    return np.count_nonzero(world.clearance_m(local_map.points_near(np.zeros(3), 99)) > 0.3)


def test_the_share_of_rays_returns_from_the_air_unless_something_is_nearer():
    air = Disturbances(Conditions(false_return_share=0.01), np.random.default_rng(0))
    open_air_m, wall_m = (air.with_false_returns(np.full(200_000, range_m), 6.0) for range_m in (np.inf, 1.0))
    false_m = open_air_m[np.isfinite(open_air_m)]
    assert len(false_m) == pytest.approx(2000, rel=0.1) and 0.5 <= false_m.min() < 0.52 and 2.98 < false_m.max() <= 3
    assert wall_m.max() == 1 and np.count_nonzero(wall_m < 1) == pytest.approx(400, rel=0.2)


def test_rain_changes_no_other_draw():
    dry, wet = (Disturbances(Conditions(false_return_share=s, gust_mps=2), np.random.default_rng(0)) for s in (0, 0.5))
    wet.with_false_returns(np.ones(99), 6.0)
    np.testing.assert_array_equal(*([*air.wind(1.0), *air.measure(np.ones(9))] for air in (dry, wet)))


@BOTH
@pytest.mark.parametrize(("share", "most"), [(1e-4, 4), (1e-3, 1), (1e-2, 3)])
def test_rain_stays_out_of_the_map_while_the_aircraft_creeps_and_hovers(sensor, share, most):
    scans = approach(WALL, sensor, -4.5, -2.5, 1.0, hover_s=2.0, false_return_share=share)
    assert sum(np.count_nonzero(WALL.clearance_m(scan.points_W) > 0.3) for scan in scans) > 1.5e5 * share
    assert false_points(mapped(scans), WALL) <= most


@BOTH
def test_a_shower_that_starts_at_once_stays_out_of_the_map(sensor):
    dry, wet = (approach(WALL, sensor, -3.5, -3.5, hover_s=0.6, false_return_share=share) for share in (0, 1e-3))
    assert false_points(mapped(dry + wet), WALL) <= 1


@BOTH
@pytest.mark.parametrize("name", WIRES)
@pytest.mark.parametrize("share", [1e-3, 1e-2])
def test_a_wire_that_comes_into_view_inside_the_rain_is_mapped_within_half_a_metre(sensor, name, share):
    def distance_m(share):
        local_map = mapped(approach(World(), sensor, -20, -20, hover_s=1.0, false_return_share=share))
        for scan in approach(wire(name), sensor, -3.0, -0.5, 4.0, false_return_share=share):
            local_map.add(scan)
            if len(local_map.points_near(ON_THE_WIRE, 0.3)):
                return -scan.p_WB[0]
        return 0.0

    assert distance_m(share) > distance_m(0.0) - 0.5 > 1.0


@BOTH
def test_in_dry_air_every_return_from_a_thin_twig_is_believed(sensor):
    world, local_map = wire("slanting", radius_m=0.002), LocalMap(0.15)
    hits = 0
    for scan in approach(world, sensor, -5.0, -1.0, 4.0):
        local_map.add(scan)
        for point in scan.points_W[scan.points_W[:, 2] > 0.3]:
            hits += 1
            assert len(local_map.points_near(point, 0.18))
    assert hits > 20


@BOTH
def test_rain_neither_hides_free_space_nor_shows_any_behind_a_wall(sensor):
    local_map = mapped(approach(WALL, sensor, -4.0, -4.0, hover_s=1.0, false_return_share=1e-2))
    ends = [(y, z) for y in np.arange(-1.5, 1.5, 0.05) for z in np.arange(1.2, 3, 0.05)]
    paths = [np.linspace((-3.0, y / 4, 1.5 + z / 4), (1.0, y, z), 41) for y, z in ends]
    assert {local_map.first_unseen(path, 0.0, np.empty((0, 6))) for path in paths} <= {28, 29, 30, 31}


@BOTH
@pytest.mark.parametrize(("share", "within_scans"), [(1e-3, 1), (1e-2, 4)])
def test_rain_neither_fakes_a_covered_lidar_nor_hides_one(sensor, share, within_scans):
    wet, dry = (approach(World(), sensor, 0, 0, hover_s=1.0, height_m=50, false_return_share=s) for s in (share, 0))
    assert not mapped(wet + dry[:1]).is_blind(0.1)
    seeing = approach(WALL, sensor, -2.0, -2.0, hover_s=1.0, height_m=10, false_return_share=share)
    covered = [replace(scan, p_WB=seeing[-1].p_WB) for scan in wet[:within_scans]]
    assert not mapped(seeing).is_blind(0.1) and mapped(seeing + covered).is_blind(0.1)


def test_rain_in_the_packets_does_not_pass_for_a_lidar_that_sees():
    assembler, rng, state = ScanAssembler(MID360, 0.0, 0.3), np.random.default_rng(0), level_state((0, 0, 2.0), 0.0)
    assembler.add_pose(0.0, state)
    for tenth, wall_mm in enumerate([5000] * 5 + [0]):
        rays = rng.normal(size=(208, POINTS_PER_PACKET, 3)) * (1, 1, 0.3) + (0, 0, 0.4)
        ranges_mm = np.where(rng.random(rays.shape[:2]) < 0.003, rng.uniform(500, 3000, rays.shape[:2]), wall_mm)
        records, numbers = np.zeros(rays.shape[:2], LAYOUTS[MILLIMETRES]), 208 * tenth + np.arange(208)
        records["xyz"] = rays * (ranges_mm / np.linalg.norm(rays, axis=2))[..., None]
        assembler.add_pose((tenth + 1) / 10, state)
        assembler.add_packets((tenth + 1) / 10, encode_packets(MILLIMETRES, 480_000 * numbers, numbers, records))
        scan = assembler.end_scan()
        assert assembler.health.covered == (wall_mm == 0)
    assert len(scan.points_S) > 40 and assembler.health.returns < 5


def in_rain(share, world=None, **mission):
    mission = mission_to(**mission)
    vehicle = Vehicle(airframe=mission.aircraft.airframe, conditions={"false_return_share": share})
    return BenchTop(mission, world, vehicle=vehicle)


def test_the_flight_program_takes_off_flies_and_lands_at_its_goal_in_heavy_rain():
    bench = in_rain(1e-2, goals=[{"east_m": 12, "north_m": 0, "up_m": 2}], take_off_m=2).start()
    assert bench.finish() is None and bench.body.is_on_ground
    assert math.dist(bench.position[:2], (12, 0)) < 0.6


def test_a_wire_over_the_aircraft_refuses_the_arming_in_rain_too():
    (problem,) = in_rain(1e-3, World(capsules=np.array([(-9.0, 0, 2.4, 9.0, 0, 2.4, 0.01)]))).problems()
    assert "in the way" in problem


def test_a_flight_in_rain_is_as_quick_as_a_dry_one():
    dry, wet = (
        nprim.fly(scenario="wires", worlds="tuning", vehicle={"conditions": {"false_return_share": share}})
        for share in (0, 1e-3)
    )
    assert wet.outcome == "success" and wet.time_s < 1.03 * dry.time_s
