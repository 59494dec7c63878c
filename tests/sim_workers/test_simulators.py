"""What every simulator must do, and where the others must agree with the native one."""

from dataclasses import replace
from itertools import count

import numpy as np
import psutil
import pytest
from scipy.ndimage import maximum_filter, minimum_filter

from nprim_flight.core.airframe import COMMAND_SIZE, GRAVITY_MPS2, Airframe, level_state
from nprim_models.core.geometry import matrix_of
from nprim_models.planners.straight import StraightPlanner
from nprim_models.primitives.library import Library
from nprim_models.scan import Sensor
from nprim_sim_workers.backends.simulator import Simulation, open_simulator
from nprim_sim_workers.core.time_step import STEP_S, is_scan_due
from nprim_sim_workers.jobs.benchmark import Benchmarker
from nprim_sim_workers.jobs.trial import EpisodeSpec
from nprim_sim_workers.vehicle.conditions import Conditions
from nprim_sim_workers.vehicle.vehicle import Vehicle
from nprim_sim_workers.worlds.caves import Caves
from nprim_sim_workers.worlds.forest import Forest
from nprim_sim_workers.worlds.movers import Motion, Movers
from nprim_sim_workers.worlds.ray_caster import cast_sensor
from nprim_sim_workers.worlds.world import World
from rigs import BRIEFING, NATIVE, course, dense, fly_with, trials_of

GAZEBO, GAZEBO_FAST = Simulation(name="gazebo"), Simulation(name="gazebo", fast_lidar=True)
ISAAC = Simulation(name="isaac")
STILL = np.zeros(3)
FRICTIONLESS = Airframe(drag_per_s=0)
HOVERING = level_state((0.0, 0.0, 3.0), 0.0)

every_simulator = pytest.mark.parametrize(
    "simulation",
    [
        pytest.param(NATIVE, id="native"),
        pytest.param(GAZEBO, id="gazebo", marks=pytest.mark.gazebo),
        pytest.param(GAZEBO_FAST, id="gazebo-fast-lidar", marks=pytest.mark.gazebo),
        pytest.param(ISAAC, id="isaac", marks=pytest.mark.isaac),
    ],
)
each_other_simulator = pytest.mark.parametrize(
    "other",
    [
        pytest.param(GAZEBO, id="gazebo", marks=pytest.mark.gazebo),
        pytest.param(ISAAC, id="isaac", marks=pytest.mark.isaac),
    ],
)


def commands(*wrenches):
    return np.array([[*wrench, *np.zeros(COMMAND_SIZE - 4)] for wrench in wrenches])


def drive(simulation, wrenches, duration_s, airframe=FRICTIONLESS, wind=STILL):
    """(steps, drones, state): one drone for each constant wrench."""
    simulator = open_simulator(simulation)
    simulator.reset(World(), airframe, Sensor(), np.tile(HOVERING, (len(wrenches), 1)))
    return np.array([simulator.step(commands(*wrenches), wind) for _ in range(round(duration_s / STEP_S))])


@every_simulator
def test_a_batch_hovers_falls_and_climbs_at_its_thrust_limit(simulation):
    states = drive(simulation, [(GRAVITY_MPS2, 0, 0, 0), (0, 0, 0, 0), (1000, 0, 0, 0)], 0.5)
    np.testing.assert_allclose(states[-1, 0], HOVERING, atol=1e-6)
    lagged_s = 0.5 - Airframe().motor_lag_s
    expected = [-GRAVITY_MPS2 * lagged_s, 2 * GRAVITY_MPS2 * lagged_s]
    np.testing.assert_allclose(states[-1, 1:, 5], expected, rtol=0.03 if simulation.name == "gazebo" else 0.01)


@every_simulator
def test_motors_lag_by_their_time_constant(simulation):
    climb = drive(simulation, [(GRAVITY_MPS2 + 5, 0, 0, 0)], Airframe().motor_lag_s)[:, 0, 5]
    # In Gazebo it is the rotor's speed that lags, and thrust follows a step later.
    slack = 0.15 if simulation.name == "gazebo" else 1e-5
    assert (climb[-1] - climb[-2]) / STEP_S == pytest.approx(5 * (1 - 1 / np.e), rel=slack)


@every_simulator
def test_each_torque_turns_its_own_axis(simulation):
    states = drive(simulation, [(GRAVITY_MPS2, *torque) for torque in 0.01 * np.eye(3)], 0.3)
    expected = np.diag(0.01 / np.array(Airframe().inertia_kgm2) * (0.3 - Airframe().motor_lag_s))
    np.testing.assert_allclose(states[-1, :, 10:], expected, rtol=0.04, atol=1e-3)


@every_simulator
def test_wind_carries_a_hovering_drone_along(simulation):
    states = drive(simulation, [(GRAVITY_MPS2, 0, 0, 0)], 2.0, Airframe(), np.array([0.0, 5, 0]))
    assert states[-1, 0, 4] == pytest.approx(5 * (1 - np.exp(-0.2 * 2)), rel=0.01)


@every_simulator
def test_a_flight_repeats_exactly_whatever_was_flown_between(simulation):
    short = replace(dense(0), start=(-27.0, 0.0, 3.0), goals=((-15.0, 0.0, 3.0),), velocity=(2.0, 0.5, 0.0))
    first = fly_with(short, simulation=simulation)
    fly_with(replace(dense(1), goals=((-30.0, 5.0, 5.0),)), simulation=simulation)
    assert first.outcome == "success"
    np.testing.assert_array_equal(fly_with(short, simulation=simulation).states, first.states)


def test_a_tumbling_body_keeps_its_angular_momentum():
    state = HOVERING.copy()
    state[10:] = 2, 1, 3
    simulator = open_simulator(NATIVE)
    simulator.reset(World(), FRICTIONLESS, Sensor(), state[None])
    end = [simulator.step(commands((0, 0, 0, 0)), STILL) for _ in range(200)][-1][0]
    before, after = (matrix_of(s[6:]) @ (s[10:] * FRICTIONLESS.inertia_kgm2) for s in (state, end))
    np.testing.assert_allclose(after, before, atol=0.02 * np.linalg.norm(before))


def rms_apart_m(a, b):
    steps = min(len(a.states), len(b.states))
    return np.sqrt(((a.states[:steps, :3] - b.states[:steps, :3]) ** 2).sum(axis=1).mean())


@each_other_simulator
def test_both_simulators_fly_the_same_forest_alike(other):
    """With one lidar for both: another set of points can rightly send the expert round another side of a trunk."""
    trees, fast = replace(dense(0), goals=((0.0, 0.0, 3.0),)), other.model_copy(update={"fast_lidar": True})
    native, theirs = (fly_with(trees, simulation=simulation) for simulation in (NATIVE, fast))
    assert native.outcome == theirs.outcome == "success"
    np.testing.assert_allclose(theirs.states[:400, :3], native.states[:400, :3], atol=1e-3 if other == ISAAC else 0.05)
    assert theirs.score.time_s == pytest.approx(native.score.time_s, rel=0.05)
    assert other == ISAAC or rms_apart_m(native, theirs) > 1e-3  # Gazebo shares no model of the forces with ours


@each_other_simulator
def test_both_simulators_track_a_slalom_alike_in_gusts_with_a_wrong_mass(other):
    slalom = course((8.0, 4.0, 5.0), (14.0, -4.0, 2.0), (6.0, -6.0, 3.0))
    vehicle = Vehicle(conditions=Conditions(wind_mps=(2, 2, 0), gust_mps=1, mass_factor=1.05))
    planner = StraightPlanner(BRIEFING, Library(), Sensor())
    native, theirs = (fly_with(slalom, planner, simulation=s, vehicle=vehicle) for s in (NATIVE, other))
    assert native.outcome == theirs.outcome == "success"
    assert 0.02 < theirs.tracking_rms_m < 0.1
    assert rms_apart_m(native, theirs) < 0.1


@each_other_simulator
def test_the_expert_crosses_a_dense_forest_on_the_simulators_own_lidar(other):
    flight = fly_with(dense(2), simulation=other)
    assert flight.outcome == "success"
    assert flight.tracking_rms_m < 0.1


@each_other_simulator
@pytest.mark.parametrize("sensor", [Sensor(), Sensor(rate_hz=30, mount_tilt_deg=20, mount_position_m=(0.1, 0, 0.05))])
def test_both_lidars_measure_the_same_away_from_edges(other, sensor):
    errors_m, returns = [], 0
    for seed in range(5):  # several forests in turn: a stale mesh would show
        rng = np.random.default_rng(seed)
        world = Forest(cylinders=120, columns=40).grow(rng)
        if seed == 4:
            world = World(voxels=Caves(size_m=(40, 14, 6)).grow(rng)[0])
        start = next(p for p in rng.uniform((-20, -7, 2), (20, 7, 4), (99, 3)) if world.clearance_m(p[None])[0] > 0.9)
        simulator, states = open_simulator(other), level_state(tuple(start), rng.uniform(-3, 3), (1.0, 0, 0))[None]
        simulator.reset(world, Airframe(), sensor, states)
        steps = count(1)
        for _ in range(4):
            both = cast_sensor(world, sensor, states), simulator.ranges()
            exact, rendered = (ranges.reshape(sensor.rows, sensor.columns) for ranges in both)
            capped = np.minimum(exact, 99)
            smooth = maximum_filter(capped, 3) - minimum_filter(capped, 3) < 0.15 * capped
            apart_m = np.abs(rendered[smooth & (capped < 99)] - exact[smooth & (capped < 99)])
            if world.voxels:  # each cube's step is an edge too, and too small for `smooth` to leave out
                assert np.mean(apart_m < 0.03) > 0.9
            else:
                errors_m += list(apart_m)
                returns += np.isfinite(exact).sum()
            assert np.isfinite(rendered[smooth & (capped == 99)]).mean() < 0.01
            for step in steps:
                states = simulator.step(commands((10, 0.01, 0.02, 0.01)), STILL)
                if is_scan_due(sensor, step):
                    break
    assert len(errors_m) > 0.7 * returns
    assert max(errors_m) < 0.03


@every_simulator
def test_the_lidar_sees_each_mover_where_it_is_at_that_scan(simulation):
    sensor, simulator = Sensor(range_m=5.5), open_simulator(simulation)
    post = Motion(True, (0.5, 0.5, 3.0), np.array([[0, 3, -2, 3], [0.2, 3, 0, 3.0]]))
    cube = Motion(False, (0.4, 0.4, 0.4), np.array([[0, 4, 2, 4.5], [0.2, 2, 1, 3.5]]))
    beam = np.array([[4, -1, 4.2, 0.2, 2, 0.2]])
    both = World(boxes=beam, movers=Movers.of([post, cube]))
    for world in (both, both, World(movers=Movers.of([cube]))):  # an earlier flight's movers must not remain
        simulator.reset(world, Airframe(), sensor, HOVERING[None])
        states = HOVERING[None]
        for step in range(41):
            if is_scan_due(sensor, step):
                exact, seen = (
                    cast_sensor(world, sensor, states, step * STEP_S).clip(0, 9),
                    simulator.ranges().clip(0, 9),
                )
                on_movers = exact < cast_sensor(World(boxes=world.boxes), sensor, states).clip(0, 9)
                assert (np.abs(seen - exact) > 0.04).sum() < 0.2 * on_movers.sum()  # a ray at an edge may differ
            states = simulator.step(commands((GRAVITY_MPS2, 0, 0, 0)), STILL)


@pytest.mark.isaac
def test_each_drone_of_a_batch_in_isaac_lab_sees_only_its_own_movers():
    def posts(*places):
        return World(movers=Movers.of([Motion(True, (0.3, 0.3, 3.0), np.array([[0.0, x, y, 3]])) for x, y in places]))

    worlds, sensor = [posts((3, 1), (4, -2)), posts(), posts((2, -1))], Sensor(range_m=5.5)
    (simulator := open_simulator(ISAAC)).reset(worlds, Airframe(), sensor, np.tile(HOVERING, (3, 1)))
    for world, seen in zip(worlds, simulator.ranges(), strict=True):
        exact = cast_sensor(world, sensor, HOVERING[None])[0]
        assert (np.abs(seen.clip(0, 9) - exact.clip(0, 9)) > 0.04).sum() <= 0.2 * np.isfinite(exact).sum()


@pytest.mark.gazebo
def test_gazebo_keeps_no_socket_beyond_loopback():
    drive(GAZEBO, [(0, 0, 0, 0)], 0.1)
    assert {connection.laddr.ip for connection in psutil.Process().net_connections()} == {"127.0.0.1"}


@pytest.mark.isaac
def test_a_flight_in_isaac_lab_is_the_same_alone_and_in_any_company():
    short = {"start": [-27, 0, 3], "goal": [-17, 0, 3]}
    (trial,) = trials_of(
        planners=["expert"],
        scenario=short,
        simulation={"name": "isaac"},
        worlds="tuning",
        vehicle={"conditions": {"gust_mps": 1}},
    )
    (runner := Benchmarker([trial], {})).start()
    together, alone = (runner.run([EpisodeSpec(trial, seed) for seed in seeds]) for seeds in ((0, 1, 2), (1,)))
    assert len({result.measures["length_m"] for result in together}) == 3
    assert {result.measures["outcome"] for result in together} == {"success"}
    np.testing.assert_array_equal(together[1].outline, alone[0].outline)
