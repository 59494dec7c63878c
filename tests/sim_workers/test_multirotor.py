"""A user's multirotor: what is read from its model, and whether Gazebo's physics bears that out."""

from dataclasses import replace

import numpy as np
import pytest

from nprim_flight.core.airframe import ATTITUDE, COMMAND_SIZE, GRAVITY_MPS2, Airframe, level_state
from nprim_models.core.geometry import matrix_of
from nprim_models.errors import InputError
from nprim_models.planners.straight import StraightPlanner
from nprim_models.primitives.library import Library
from nprim_models.scan import Sensor
from nprim_sim_workers.backends.gazebo import tiles
from nprim_sim_workers.backends.simulator import Simulation, open_simulator
from nprim_sim_workers.core.time_step import STEP_S
from nprim_sim_workers.env import judge
from nprim_sim_workers.sensors.mid360_pattern import pattern
from nprim_sim_workers.vehicle.model_file import read_multirotor
from nprim_sim_workers.vehicle.multirotor import Multirotor
from nprim_sim_workers.vehicle.vehicle import Vehicle
from nprim_sim_workers.worlds.forest import Forest
from nprim_sim_workers.worlds.ray_caster import cast, cast_sensor
from nprim_sim_workers.worlds.surfaces import Surfaces
from nprim_sim_workers.worlds.world import World
from rigs import BRIEFING, course, fly_with
from sdf_files import multirotor, trunks

pytestmark = pytest.mark.gazebo
GAZEBO, FAST = Simulation(name="gazebo"), Simulation(name="gazebo", fast_lidar=True)
HOVERING = level_state((0.0, 0.0, 30.0), 0.0)


def test_mass_radius_and_thrust_are_read_from_the_links_and_the_motors(tmp_path):
    model, summary = read_multirotor(multirotor(tmp_path / "m.sdf"))
    twin = model.airframe
    assert twin.mass_kg == pytest.approx(1.69) and twin.arm_m == pytest.approx(0.2, abs=0.001)
    assert twin.radius_m == pytest.approx(0.293, abs=0.002)  # the hub's 0.2 m, the blade's 0.09, and a little height
    assert twin.thrust_to_weight == pytest.approx(4 * 1e-5 * 950**2 / (1.69 * GRAVITY_MPS2), rel=0.01)
    assert model.imu.noise[1] == (0.002, 0, 0) and "not run: never_run" in summary


def test_an_airframe_is_the_twin_of_its_own_model():
    airframe = Airframe(radius_m=0.3, mass_kg=2.5, inertia_kgm2=(0.02, 0.03, 0.045), arm_m=0.2, thrust_to_weight=1.8)
    for (_, value), (_, again) in zip(airframe, Multirotor.of(airframe).airframe, strict=True):
        assert again == pytest.approx(value)


@pytest.mark.parametrize(("rotors", "mass_factor"), [(4, 1.0), (6, 1.0), (4, 1.3), (4, 0.8)])
def test_gazebo_accelerates_a_model_as_its_twin_predicts(tmp_path, rotors, mass_factor):
    model, _ = read_multirotor(multirotor(tmp_path / "m.sdf", rotors))
    twin, simulator = model.airframe.model_copy(update={"mass_kg": mass_factor * model.mass_kg}), open_simulator(FAST)
    commands = np.zeros((4, COMMAND_SIZE))
    commands[:, :4] = np.diag([2, 0.01, 0.01, 0.01]) + np.array([twin.mass_kg * GRAVITY_MPS2, 0, 0, 0])
    simulator.reset(World(), twin, Sensor(), np.tile(HOVERING, (4, 1)), model)
    states = np.array([simulator.step(commands, np.zeros(3)) for _ in range(40)])
    rates = (states[-1] - states[-2]) / STEP_S
    assert rates[0, 5] == pytest.approx(2 / twin.mass_kg, rel=0.01)
    np.testing.assert_allclose(
        rates[1:, 10:].diagonal(), 0.01 / np.array(twin.inertia_kgm2), rtol=0.08
    )  # rotors damp yaw


@pytest.mark.parametrize(
    ("settings", "words"),
    [({"rotors": 3}, "3 rotors"), ({"mass_kg": 9}, "cannot lift itself"), ({"spins": (1, 1)}, "turningDirection")],
)
def test_a_model_that_cannot_fly_is_refused(tmp_path, settings, words):
    with pytest.raises(InputError, match=words):
        read_multirotor(multirotor(tmp_path / "m.sdf", **settings))


def test_a_world_is_not_taken_for_a_vehicle(tmp_path):
    with pytest.raises(InputError, match="is a world"):
        read_multirotor(trunks(tmp_path / "w.sdf"))


def toward_a_post(aside_m, tmp_path):
    model, _ = read_multirotor(multirotor(tmp_path / "m.sdf"))
    past = replace(course((9.0, 0.0, 3.0)), world=World(cylinders=np.array([[5.0, aside_m, 0.3, 9.0]])))
    planner, vehicle = StraightPlanner(BRIEFING, Library(), Sensor()), Vehicle(airframe=model.airframe, model=model)
    return fly_with(past, planner, simulation=FAST, vehicle=vehicle)


def test_gazebos_contact_follows_the_judges_by_no_more_than_the_spheres_slack(tmp_path):
    head_on, brushing, clear = (toward_a_post(aside_m, tmp_path) for aside_m in (0.0, 0.57, 0.62))
    lag_s = float(head_on.detail.split("contact ")[1].split()[0])
    assert head_on.outcome == "collision" and 0 <= lag_s * np.linalg.norm(head_on.states[-1, 3:6]) < 0.293 - 0.1 + 0.03
    assert brushing.outcome == "collision" and "only the sphere" in brushing.detail
    assert clear.outcome == "success"


def test_a_contact_that_the_judge_misses_is_a_collision_all_the_same(tmp_path, monkeypatch):
    start = judge.Judge.__init__
    monkeypatch.setattr(
        judge.Judge, "__init__", lambda self, own, *rest: start(self, replace(own, world=World()), *rest)
    )
    flight = toward_a_post(0.0, tmp_path)
    assert flight.outcome == "collision" and "the judge found none" in flight.detail


def test_a_mid360_on_gazebos_lidar_returns_points_of_the_true_surfaces_after_it_has_moved_on():
    world, sensor = Forest().grow(np.random.default_rng(0)), Sensor(kind="mid360", mount_tilt_deg=-20)
    (simulator := open_simulator(GAZEBO)).reset(world, Airframe(), sensor, level_state((-29.0, 0.0, 3.0), 0.3)[None])
    later = level_state((-28.6, 0.1, 3.0), 0.5)
    R_WL, p_WL = sensor.pose(matrix_of(later[ATTITUDE:]), later[:3])
    rays_L, R_BL = pattern(0, 20_000).copy(), sensor.pose(np.eye(3), np.zeros(3))[0]
    exact_m = cast(world, p_WL, rays_L @ R_WL.T, 40.0)
    ranges_m = simulator.panorama().returns(np.tile(p_WL, (20_000, 1)), rays_L @ R_WL.T, rays_L, later[None], R_BL)
    points = p_WL + (rays_L @ R_WL.T)[ranges_m < 8] * ranges_m[ranges_m < 8, None]
    assert np.percentile(np.abs(world.clearance_m(points)), 99) < 0.03
    assert len(points) == pytest.approx((exact_m < 8).sum(), rel=0.15)


def test_a_large_world_is_seen_from_either_side_tile_by_tile_as_the_drone_comes(monkeypatch):
    monkeypatch.setattr(tiles, "_WHOLE", 10)
    monkeypatch.setattr(tiles, "_TILE_TRIANGLES", 1)
    sails = [[(x, 1.5, 27), (x + 1.5, 2.5, 27), (x, 2, 33)][:: 1 if x % 8 else -1] for x in range(0, 80, 4)]
    world, sensor, simulator = World(surfaces=Surfaces.of(np.array(sails, float))), Sensor(), open_simulator(GAZEBO)
    simulator.reset(world, Airframe(drag_per_s=0), sensor, level_state((-2.0, 0.0, 30.0), 0.0, (15.0, 0.0, 0.0))[None])
    hover = np.eye(1, COMMAND_SIZE) * GRAVITY_MPS2
    for _ in range(45):
        states = [simulator.step(hover, np.zeros(3)) for _ in range(20)][-1]
        exact, seen = np.isfinite(cast_sensor(world, sensor, states)), np.isfinite(simulator.ranges())
        assert (seen != exact).sum() < 0.3 * exact.sum()  # the sails are seen at a slant, where ranges differ
    assert states[0, 0] > 60 and all(len(one._models) < 5 for one in simulator._tiles)
