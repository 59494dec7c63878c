"""A person who carries the aircraft through a world: the Mid-360's datagrams, and the true poses.

walk = carry(world, along([(-8, 0), (8, 0), (8, 5)]))
write_recording(folder / "walk.mcap", walk)
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.spatial.transform import Rotation, Slerp

from nprim_flight.core.airframe import ATTITUDE_WXYZ, BODY_RATE, GRAVITY_MPS2, POSITION_XYZ, VELOCITY_XYZ
from nprim_flight.estimation.calibration.calibration import Calibration
from nprim_flight.log.recording import Installation, RecordingWriter
from nprim_models.scan import Sensor
from nprim_sim_workers.core.time_step import STEP_S
from nprim_sim_workers.sensors.mid360 import Mid360
from nprim_sim_workers.worlds.scripted_movers import Mover, packed
from nprim_sim_workers.worlds.world import World

SENSOR = Sensor(kind="mid360", mount_tilt_deg=-20, mount_position_m=(0.03, 0.0, 0.08))
HEIGHT_M = 1.2  # at which the aircraft is held
_STEPS_HZ = 1.8
_BEHIND_M = 0.55  # from the aircraft to the middle of whoever carries it
_BATCH_STEPS = 4
_DATE_S = 1.8e9


@dataclass(frozen=True)
class Walk:
    lidar: Mid360
    states: np.ndarray  # the aircraft's true ones, STEP_S apart
    arrivals: list  # pairs of a time, and the datagrams that had arrived by then
    R_BL: np.ndarray

    @property
    def datagrams(self):
        return [datagram for _, datagrams in self.arrivals for datagram in datagrams]

    @property
    def upright_bias_mps2(self):
        """The accelerometer's true error on a level aircraft at rest, with that of its scale and its axes."""
        imu = self.lidar.imu
        return GRAVITY_MPS2 * (imu._bias[1] + (imu._axes[1] - np.eye(3)) @ self.R_BL[2])

    def lidar_poses(self, stamps_s):
        """The lidar's true attitudes (a `Rotation`) and positions in the world, at these times on its own clock."""
        times_s = STEP_S * np.arange(len(self.states))
        at_s = self.lidar.time_of(np.asarray(stamps_s)).clip(0, times_s[-1])
        R_WB = Slerp(times_s, _attitudes(self.states))(at_s)
        p_WB = np.column_stack([np.interp(at_s, times_s, axis) for axis in self.states[:, POSITION_XYZ].T])
        return R_WB * Rotation.from_matrix(self.R_BL), p_WB + R_WB.apply(self.lidar.mount[1])


def grove(seed=0, trunks=70, half_m=(22, 14)):
    """Trunks that leave the line y = 0 free to walk along."""
    rng = np.random.default_rng(seed)
    x, y = rng.uniform(-half_m[0], half_m[0], trunks), rng.choice([-1, 1], trunks) * rng.uniform(2, half_m[1], trunks)
    return World(cylinders=np.column_stack([x, y, rng.uniform(0.15, 0.4, trunks), rng.uniform(5, 9, trunks)]))


def along(waypoints, speed_mps=1.3, rest_s=1.0):
    """The states of a walk through these (x, y) on level ground, with the sway of a gait. It avoids nothing."""
    waypoints = np.array(waypoints, float)
    legs = np.diff(waypoints, axis=0)
    passed_s = rest_s + np.append(0, np.linalg.norm(legs, axis=1).cumsum()) / speed_mps
    times_s = np.arange(0, passed_s[-1] + rest_s, STEP_S)
    places = _smoothed(np.column_stack([np.interp(times_s, passed_s, axis) for axis in waypoints.T]), 0.3)
    leg = (np.searchsorted(passed_s, times_s) - 1).clip(0, len(legs) - 1)
    heading = _smoothed(np.unwrap(np.arctan2(legs[:, 1], legs[:, 0]))[leg], 0.6)
    gait = _smoothed(1.0 * ((times_s > passed_s[0]) & (times_s < passed_s[-1])), 0.3)
    step, stride = (gait * np.sin(np.pi * steps * _STEPS_HZ * times_s) for steps in (2, 1))
    places += 0.03 * stride[:, None] * np.column_stack([-np.sin(heading), np.cos(heading)])
    angles = np.column_stack([heading + 0.06 * stride, 0.03 * step, 0.05 * stride])
    return _states(np.column_stack([places, HEIGHT_M + 0.025 * step]), Rotation.from_euler("ZYX", angles))


def turned_by_hand(seed=0, roll_s=8.0, pitch_s=8.0, circle_s=12.0, circles=1.1):
    """The states of a calibration at the origin: rolling, then pitching, then turning on the spot, all unsteadily."""
    rng, times_s = np.random.default_rng(seed), np.arange(0, 1 + roll_s + pitch_s + circles * circle_s, STEP_S)
    swing = rng.uniform(0.45, 0.6) * np.sin(2 * np.pi * times_s / rng.uniform(1.8, 2.2))
    roll = swing * _smoothed(1.0 * ((times_s > 1) & (times_s < 1 + roll_s)), 0.2)
    pitch = swing * _smoothed(1.0 * ((times_s > 1 + roll_s) & (times_s < 1 + roll_s + pitch_s)), 0.2)
    heading = rng.uniform(-3, 3) + 2 * np.pi * _smoothed((times_s - 1 - roll_s - pitch_s).clip(0) / circle_s, 0.3)
    unsteady = gaussian_filter1d(rng.standard_normal((len(times_s), 6)), 0.3 / STEP_S, axis=0, truncate=6)
    unsteady /= unsteady.std()
    places = np.column_stack([_BEHIND_M * np.cos(heading), _BEHIND_M * np.sin(heading), 0 * heading + HEIGHT_M])
    angles = np.column_stack([heading, pitch, roll]) + 0.04 * unsteady[:, 3:]
    return _states(places + 0.02 * unsteady[:, :3], Rotation.from_euler("ZYX", angles))


def carry(world, states, seed=0, sensor=SENSOR, R_BL=None, radius_m=0.25):
    """Simulate the lidar along these states, with the carrier in its view. `R_BL` replaces the sensor's mount."""
    times_s, R_WB = STEP_S * np.arange(len(states)), _attitudes(states)
    behind = states[:, :2] - _BEHIND_M * R_WB.apply([1.0, 0.0, 0.0])[:, :2]
    path = np.column_stack([times_s, behind, states[:, 2] - HEIGHT_M])[::40]
    world = replace(world, movers=world.movers + packed([Mover(radius_m=0.2, height_m=1.8, path=path)]))
    lidar = Mid360(world, sensor, radius_m, np.random.default_rng(seed))
    stated, p_BL = lidar.mount
    R_BL = stated if R_BL is None else R_BL
    # The model knows only the stated mount, so it is given the body on which that mount puts the lidar where it is.
    R_WC = R_WB * Rotation.from_matrix(R_BL @ stated.T)
    carried = _states(states[:, POSITION_XYZ] + R_WB.apply(p_BL) - R_WC.apply(p_BL), R_WC)
    arrivals, inertial = [], []
    for step in range(1, len(states)):
        before, now = carried[step - 1 : step + 1]
        middle = (before + now) / 2  # rates are backward differences, so this mean holds at the time of `before`
        middle[ATTITUDE_WXYZ] = before[ATTITUDE_WXYZ]
        force_W = (now - before)[VELOCITY_XYZ] / STEP_S + (0.0, 0.0, GRAVITY_MPS2)
        inertial += lidar.imu_packets(times_s[step], middle, force_W, is_on_ground=True)  # no rotor turns
        if step % _BATCH_STEPS == 0:
            points = lidar.point_packets(times_s[step], carried[step + 1 - _BATCH_STEPS : step + 1])
            arrivals.append((times_s[step], points + inertial))
            inertial = []
    return Walk(lidar, states, arrivals, R_BL)


def write_recording(path, walk, is_calibrated=True):
    """Write a walk as `nprim record` would have."""
    bias_mps2 = walk.lidar.imu.calibration(walk.R_BL) if is_calibrated else None
    with path.open("xb") as file:
        writer = RecordingWriter(file, Installation(accelerometer_bias_mps2=bias_mps2, ahead_L=tuple(walk.R_BL[0])))
        for time_s, datagrams in walk.arrivals:
            writer.write(_DATE_S + time_s, datagrams)
        writer.finish()
    return path


def calibrated(walk, delay_s=0.02, until_s=np.inf, seed=0):
    """A `Calibration` that has had a walk's packets, and an autopilot's late and noisy states at 100 Hz."""
    calibration, states = Calibration(), walk.states.copy()
    states[:, BODY_RATE:] += np.random.default_rng(seed).normal(0.002, 0.01, (len(states), 3))
    for time_s, datagrams in (arrival for arrival in walk.arrivals if arrival[0] <= until_s):
        for step in round(time_s / STEP_S) - np.array([2, 0]):
            calibration.add_state(step * STEP_S + delay_s, states[step])
        calibration.add_packets(time_s, datagrams)
    return calibration


def _smoothed(values, deviation_s):
    return gaussian_filter1d(values, deviation_s / STEP_S, axis=0, mode="nearest", truncate=6)


def _attitudes(states):
    return Rotation.from_quat(states[:, ATTITUDE_WXYZ], scalar_first=True)


def _states(positions, attitudes):
    """As in a simulator, the velocity and the body rate are those of the step that ends at each state."""
    rates = np.hstack([np.diff(positions, axis=0), (attitudes[:-1].inv() * attitudes[1:]).as_rotvec()]) / STEP_S
    rates = np.vstack([rates[0], rates])
    return np.hstack([positions, rates[:, :3], attitudes.as_quat(scalar_first=True), rates[:, 3:]])
