"""The odometry on the Mid-360 model's packets, carried along scripted paths and flying an aircraft."""

import math

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import nprim
from nprim_flight.core.airframe import GRAVITY_MPS2
from nprim_flight.drivers.px4.messages import Message
from nprim_flight.drivers.px4.telemetry import ARMED_FLAG
from nprim_flight.estimation.odometry import health
from nprim_flight.estimation.odometry.feed import add_packets
from nprim_flight.estimation.odometry.health import OdometryHealth, Quality
from nprim_flight.estimation.odometry.odometry import LidarOdometry
from nprim_flight.estimation.odometry.status import NOT_RUNNING, HealthReceiver, HealthSender
from nprim_flight.missions.aircraft import RealAircraft
from nprim_flight.onboard.odometry_service import OdometryService
from nprim_models.core.settings import parse
from nprim_models.errors import InputError
from nprim_models.scan import Sensor
from nprim_sim_workers.core.time_step import STEP_S
from nprim_sim_workers.sensors.mid360 import Mid360
from nprim_sim_workers.sitl.wire import free_ports
from nprim_sim_workers.worlds.world import World

SENSOR = Sensor(kind="mid360", mount_tilt_deg=-20, mount_position_m=(0.08, 0, 0.1))
AIRCRAFT = {
    "radius_m": 0.3,
    "lidar": {"address": "127.0.0.1", "tilt_deg": -20, "position_m": [0.08, 0, 0.1], "multicast": "224.1.1.5"},
}


def trees(from_m, to_m, count):
    """Trunks on both sides of a lane along the x axis."""
    rng = np.random.default_rng(1)
    aside_m = rng.choice([-1, 1], count) * rng.uniform(1.8, 12, count)
    return np.column_stack([rng.uniform(from_m, to_m, count), aside_m, rng.uniform(0.1, 0.35, count), [5] * count])


FOREST = World(cylinders=trees(-15, 45, 120))


class Carried:
    """A lidar that rests for a second, and then speeds up along the x axis while it weaves, rocks and turns."""

    def __init__(self, world, seconds, speed_mps=4.0, tilt_deg=(0, 0), rest_s=1.0):
        self.lidar = Mid360(world, SENSOR, 0.3, np.random.default_rng(0))
        self.times_s = times_s = STEP_S * np.arange(round(seconds / STEP_S))
        going = np.clip((times_s - rest_s) / 2, 0, 1)
        going = going**2 * (3 - 2 * going)
        weave = going[:, None] * np.sin(np.outer(times_s, (1.3, 1.7, 2.9, 3.7, 0.9)))
        positions = np.column_stack([speed_mps * STEP_S * going.cumsum(), 0.6 * weave[:, 0], 2 + 0.4 * weave[:, 1]])
        angles = weave[:, 2:] * (0.35, 0.25, 0.6) + np.radians([*tilt_deg, 0])
        self.attitudes = attitudes = Rotation.from_euler("xyz", angles)
        velocities = np.diff(positions, axis=0, prepend=2 * positions[:1] - positions[1:2]) / STEP_S
        rates = (attitudes[:-1].inv() * attitudes[1:]).as_rotvec() / STEP_S
        quaternions = attitudes.as_quat(scalar_first=True)
        self.states = np.hstack([positions, velocities, quaternions, np.vstack([rates[:1], rates])])
        self._rest_s = rest_s

    def batches(self, steps=20):
        """Yield the time, and the datagrams that have arrived since the last."""
        for end in range(steps, len(self.states), steps):
            datagrams = self.lidar.point_packets(self.times_s[end], self.states[end - steps + 1 : end + 1])
            for step in range(end - steps + 1, end + 1):
                before, state = self.states[step - 1 : step + 1]
                force_W, time_s = (state - before)[3:6] / STEP_S + (0, 0, GRAVITY_MPS2), self.times_s[step]
                datagrams += self.lidar.imu_packets(time_s, (before + state) / 2, force_W, time_s < self._rest_s)
            yield self.times_s[end], datagrams

    def estimates(self, meddle=lambda time_s, datagrams: datagrams, is_calibrated=True):
        R_BL, _ = self.lidar.mount
        odometry = LidarOdometry(0.3, 0.05, self.lidar.imu.calibration(R_BL) if is_calibrated else None, tuple(R_BL[0]))
        estimates = []
        for time_s, datagrams in self.batches():
            add_packets(odometry, meddle(time_s, datagrams))
            estimates += odometry.estimates()
        return estimates

    def errors_m(self, estimates):
        true = self.states[:, :3] + self.attitudes.apply(SENSOR.mount_position_m)
        x, y, _ = self.attitudes[0].apply((1, 0, 0))
        true = Rotation.from_euler("z", -math.atan2(y, x)).apply(true - true[0])
        times_s = [self.lidar.time_of(estimate.pose.time_s) for estimate in estimates]
        found = np.array([estimate.pose.p_WL for estimate in estimates])
        return found - np.column_stack([np.interp(times_s, self.times_s, axis) for axis in true.T])

    def is_honest(self, estimates):
        deviations_m = np.sqrt([estimate.covariance_m2.diagonal() for estimate in estimates])
        return (np.abs(self.errors_m(estimates)) < 3 * deviations_m).all(axis=1).mean() >= 0.99

    def first(self, estimates, quality):
        """The first estimate after the start that is at least this bad, and its time."""
        found = next(estimate for estimate in estimates[10:] if estimate.health.quality >= quality)
        return found, self.lidar.time_of(found.pose.time_s)


@pytest.mark.parametrize("tilt_deg", [(0, 0), (35, -25), (180, 10)], ids=["level", "on-a-bank", "upside-down"])
def test_it_follows_a_flight_through_trees_from_any_tilt(tilt_deg):
    carried = Carried(FOREST, 7, tilt_deg=tilt_deg)
    errors_m = carried.errors_m(estimates := carried.estimates())
    assert np.abs(errors_m).max() < 0.12 and np.linalg.norm(np.diff(errors_m, axis=0), axis=1).max() < 0.03
    assert carried.is_honest(estimates) and np.sqrt(estimates[-1].covariance_m2.diagonal()).max() < 0.15
    assert [estimate.health.quality for estimate in estimates[10:]] == [Quality.GOOD] * (len(estimates) - 10)


def test_it_starts_in_motion_and_says_how_unsure_an_uncalibrated_vertical_is():
    carried = Carried(FOREST, 6, speed_mps=1.5, rest_s=-3.0)
    errors_m = carried.errors_m(estimates := carried.estimates(is_calibrated=False))
    assert np.linalg.norm(np.diff(errors_m[10:], axis=0), axis=1).max() < 0.03 and carried.is_honest(estimates)


@pytest.mark.parametrize(
    ("columns", "cause"),
    [([], health.OPEN_GROUND), ([(110, y, 100, 0.1, 0, 8) for y in (-1.6, 1.6)], health.CORRIDOR)],
)
def test_it_names_surroundings_that_fix_no_position_before_the_pose_is_bad(columns, cause):
    carried = Carried(World(cylinders=trees(-12, 6, 25), columns=np.reshape(columns, (-1, 6)).astype(float)), 13, 5.0)
    estimates = carried.estimates()
    (_, weak_s), (poor, poor_s) = (carried.first(estimates, quality) for quality in (Quality.WEAK, Quality.POOR))
    assert poor.health.cause == cause and 3 < weak_s < poor_s
    step_m = carried.errors_m([poor]) - carried.errors_m([carried.first(estimates, Quality.WEAK)[0]])
    assert np.linalg.norm(step_m) < 0.15 and carried.is_honest(estimates)
    assert estimates[-1].health.deviation_m > 10 * estimates[20].health.deviation_m


@pytest.mark.parametrize("cause", [health.COVERED, health.SATURATED])
def test_it_names_a_failing_lidar_at_once_and_recovers(cause):
    carried = Carried(FOREST, 6.5, speed_mps=2.0)

    def meddle(time_s, datagrams):
        is_failing = 3 <= time_s < 3.6
        carried.lidar.is_covered = is_failing and cause == health.COVERED
        carried.lidar.imu.shaking = 20 if is_failing and cause == health.SATURATED else 1
        return datagrams

    poor, poor_s = carried.first(estimates := carried.estimates(meddle), Quality.POOR)
    assert poor.health.cause == cause and 3 < poor_s < 3.55
    assert estimates[-1].health.quality == Quality.GOOD and np.abs(carried.errors_m(estimates[-1:])).max() < 0.15


def test_repeated_damaged_and_missing_packets_do_no_harm():
    rng, carried = np.random.default_rng(0), Carried(FOREST, 5)

    def meddle(time_s, datagrams):
        return [] if 3.05 < time_s < 3.25 else [*datagrams, *datagrams[-5:], rng.bytes(60), datagrams[0][:50]]

    assert np.abs(carried.errors_m(carried.estimates(meddle)[-5:])).max() < 0.1


def service_of(carried, **table):
    bias = carried.lidar.imu.calibration(carried.lidar.mount[0])
    return OdometryService(parse(RealAircraft, AIRCRAFT | {"odometry": {"accelerometer_bias_mps2": bias, **table}}), 7)


def test_px4_gets_an_origin_and_then_the_aircrafts_own_state_in_its_frame():
    carried, sent = Carried(FOREST, 5), []
    service = service_of(carried, heading_deg=90)
    for time_s, datagrams in carried.batches(2):
        sent += [(time_s, *one) for one in service.step(time_s, datagrams, [Message("HEARTBEAT", {"base_mode": 0})])]
    assert [name for _, name, _ in sent[:4]] == ["SET_GPS_GLOBAL_ORIGIN"] * 3 + ["ODOMETRY"]
    assert np.diff([time_s for time_s, *_ in sent[3:]]).max() < 0.035
    time_s, _, fields = sent[-1]
    state, attitude = carried.states[round(time_s / STEP_S)], carried.attitudes[round(time_s / STEP_S)]
    to_ned = np.array([[0, 1, 0], [1, 0, 0], [0, 0, -1]])
    assert [fields[axis] for axis in "xyz"] == pytest.approx(to_ned @ (state[:3] - (0, 0, 2)), abs=0.06)
    assert [fields["v" + axis] for axis in "xyz"] == pytest.approx(to_ned @ state[3:6], abs=0.15)
    expected = to_ned @ attitude.as_matrix() @ np.diag([1, -1, -1])
    assert Rotation.from_quat(fields["q"], scalar_first=True).as_matrix() == pytest.approx(expected, abs=0.02)
    assert all(0 < fields["pose_covariance"][index] < 0.02**2 for index in (0, 6, 11, 15, 18, 20))


def test_an_armed_aircraft_gets_poses_at_once_and_none_from_a_silent_lidar():
    carried, sent = Carried(FOREST, 5, speed_mps=0.5), []
    service, heartbeats = service_of(carried), [Message("HEARTBEAT", {"base_mode": ARMED_FLAG})]
    for time_s, datagrams in carried.batches(2):
        messages = service.step(time_s, [] if 2 < time_s < 2.4 else datagrams, heartbeats if time_s < 0.1 else [])
        sent += [(time_s, fields["reset_counter"]) for _, fields in messages]
        assert service.health.cause == health.SILENT or not 2.25 < time_s < 2.4
    assert not any(2.07 < time_s < 2.4 for time_s, _ in sent) and sent[-1][0] > 4.9
    assert len({resets for time_s, resets in sent if time_s < 2}) == 1 and sent[0][1] != sent[-1][1]


def test_the_flight_program_hears_the_newest_health_and_notices_silence():
    (port,) = free_ports(1)
    receiver, sender, poor = (
        HealthReceiver(port),
        HealthSender(port),
        OdometryHealth(Quality.POOR, health.CORRIDOR, 0.1),
    )
    with receiver.socket:
        assert receiver.health(0.0) == NOT_RUNNING
        sender.send(OdometryHealth())
        sender.send(poor)
        assert [receiver.health(now_s) for now_s in (1.0, 1.4, 1.6)] == [poor, poor, NOT_RUNNING]


def test_the_field_aircraft_flies_a_forest_by_it_and_needs_the_lidar_for_that():
    flown = {"preset": "field", "worlds": "tuning", "speed_mps": 7}
    by_lidar, modelled = nprim.fly(vehicle={"pose": "lidar"}, **flown), nprim.fly(**flown)
    assert by_lidar.outcome == "success" and by_lidar.measures["length_m"] != modelled.measures["length_m"]
    with pytest.raises(InputError, match="mid360"):
        nprim.fly(vehicle={"pose": "lidar"})
    with pytest.raises(InputError, match="multicast"):
        lidar = {"address": "127.0.0.1", "tilt_deg": -20}
        parse(RealAircraft, AIRCRAFT | {"lidar": lidar, "odometry": {"accelerometer_bias_mps2": [0, 0, 0]}})
