"""The one model of the Livox Mid-360. It makes the lidar's packets, for benchmarks and for SITL alike.

Only the aircraft's own parser and deskewing turn those packets into scans. The model shares no geometry with them:
it follows the true velocity and body rate to each ray's time, where the deskewing interpolates between poses.
"""

import math
from collections.abc import Callable

import numpy as np

from nprim_flight.core.airframe import ATTITUDE, BODY_RATE, POSITION, VELOCITY
from nprim_flight.core.frame_change import FrameChange
from nprim_flight.drivers.livox.packets import (
    IMU,
    LAYOUTS,
    MILLIMETRES,
    POINTS_PER_PACKET,
    POINTS_PER_S,
    encode_packets,
)
from nprim_models.core.compiling import compiled
from nprim_models.core.geometry import (
    Array,
    axes_of,
    columns_of,
    cross,
    minus,
    norm,
    plus,
    rotate,
    row_of,
    store_row,
    times,
    vector_at,
)
from nprim_models.scan import Sensor
from nprim_sim_workers.core.time_step import STEP_S
from nprim_sim_workers.sensors.mid360_imu import BIAS, Mid360Imu
from nprim_sim_workers.sensors.mid360_pattern import LASERS, pattern
from nprim_sim_workers.sensors.panorama import Panorama
from nprim_sim_workers.vehicle.conditions import Disturbances
from nprim_sim_workers.worlds.ray_caster import cast
from nprim_sim_workers.worlds.world import World

REACH_M = 40.0  # at 10 % reflectivity, from the data sheet

# These are assumed, not measured.
_RANGE_NOISE_M = 0.02  # a standard deviation
_DROPOUT_SHARE = 0.05  # of rays, which give no return whatever they meet
_ARM_SHARE = 0.005  # of rays, which return from the aircraft itself if that reaches so far their way
_ARM_RANGE_M = 0.12  # of such a return
_ARM_RADIUS_SHARE = 0.85  # of the radius: the arms end short of the propellers' tips
_DUST_SHARE = 0.001  # of rays, which return from the air and are tagged as such
_DUST_RANGE_M = 0.5, 3.0
_DUST_TAG = 0b1000
_LOST_SHARE = 0.005  # of packets
_TRUNCATED_SHARE = 0.0005  # of packets
_LATE_SHARE = 0.005  # of packets, which arrive after later ones
_CLOCK_RATE = 1 + 50e-6  # of the lidar's clock against the simulator's


class Mid360:
    """A Mid-360 as its network sees it: packets, stamped by a clock of its own.

    Args:
        world: What its rays meet.
        sensor: Its mount and blind zone.
        radius_m: The radius of the aircraft, whose arms it sometimes sees.
        rng: The source of its noise and faults.
        reach_m: The farthest that it sees.
        extra_noise_m: The standard deviation of range noise beyond its own.
        air: The source of untagged returns from rain or dust.

    Attributes:
        imu: Its own IMU.
        is_covered: While this is true, no ray returns.
        bracket: How its true mount is turned from the stated one.
        panorama: If it is set, it gives what a simulator's own lidar last saw, in place of our ray caster.
        movers_start_s: The time at which the movers' clock starts. Until then they stand as at its zero.
    """

    def __init__(
        self,
        world: World,
        sensor: Sensor,
        radius_m: float,
        rng: np.random.Generator,
        reach_m: float = REACH_M,
        extra_noise_m: float = 0.0,
        air: Disturbances | None = None,
    ) -> None:
        self.is_covered, self.bracket = False, FrameChange()
        self.movers_start_s = 0.0
        self.panorama: Callable[[], Panorama | None] | None = None
        self._air = air
        self._world, self._rng, self._reach_m, self._blind_m = world, rng, reach_m, sensor.blind_m
        self._arm_m, self._noise_m = _ARM_RADIUS_SHARE * radius_m, math.hypot(_RANGE_NOISE_M, extra_noise_m)
        self._stated_R_BL, self._p_BL = sensor.pose(np.eye(3), np.zeros(3))
        # It was switched on some time before the flight, so neither its clock nor its pattern starts at zero.
        self._start_ns, self._first_ray = int(rng.integers(10**9, 10**12)), LASERS * int(rng.integers(POINTS_PER_S))
        self.imu = Mid360Imu(BIAS * rng.uniform(-1, 1, (2, 3)), rng.spawn(1)[0])
        self._next_packet = 0
        self._late: list[bytes] = []

    def skip_to(self, time_s: float) -> range:
        """Advance to this time without measuring, and return the numbers of the packets passed over."""
        first, self._next_packet = self._next_packet, int(time_s * POINTS_PER_S) // POINTS_PER_PACKET
        return range(first, self._next_packet)

    def point_packets(self, time_s: float, states: Array) -> list[bytes]:
        """Return the point packets that have arrived since the last call.

        Args:
            time_s: The present time.
            states: (n, STATE_SIZE) The true states since the last call, STEP_S apart, the last of them at `time_s`.
        """
        if not (numbers := self.skip_to(time_s)):
            return []
        first_ray, rays = numbers.start * POINTS_PER_PACKET, len(numbers) * POINTS_PER_PACKET
        records = np.zeros((len(numbers), POINTS_PER_PACKET), LAYOUTS[MILLIMETRES])
        if not self.is_covered:
            rays_L = pattern(self._first_ray + first_ray, rays)
            first_s = first_ray / POINTS_PER_S - time_s
            origin_W, offsets_W, rays_W = _aim(rays_L, first_s, states, self._R_BL, self._p_BL)
            movers_s = first_ray / POINTS_PER_S - self.movers_start_s
            timing = (movers_s, 1 / POINTS_PER_S) if movers_s >= 0 else (0.0, 0.0)
            if self.panorama and (seen := self.panorama()):
                rays_L = rays_L.copy()
                ranges_m = seen.returns(origin_W + offsets_W, rays_W, rays_L, states, self._R_BL)
                ranges_m[ranges_m > self._reach_m] = np.inf
            else:
                ranges_m = cast(self._world, origin_W, rays_W, self._reach_m, offsets_W, *timing)
            if self._air:
                ranges_m = self._air.with_false_returns(ranges_m, self._reach_m)
            words = records.view("<u2").reshape(rays, -1)
            _measure(
                words, rays_L, ranges_m, self._noise_m, self._blind_m, self._R_BL, self._p_BL, self._arm_m, self._rng
            )
        counters = np.arange(numbers.start, numbers.stop)
        stamps_ns = self._stamps_ns(counters * (POINTS_PER_PACKET / POINTS_PER_S))
        return self._transmit(encode_packets(MILLIMETRES, stamps_ns, counters, records))

    def imu_packets(self, time_s: float, state: Array, force_mps2: Array, is_on_ground: bool) -> list[bytes]:
        """Return one IMU packet, for this true state and this specific force in the world frame."""
        stamp_s, reading = self.imu.read(time_s, state, force_mps2, self.mount, is_on_ground)
        stamps_ns = self._stamps_ns(np.array([stamp_s]))
        return encode_packets(IMU, stamps_ns, np.zeros(1, int), np.array([[tuple(reading)]], LAYOUTS[IMU]))

    def time_of(self, stamp_s: float) -> float:
        """Return the simulator's time at this time on the lidar's clock."""
        return (stamp_s - self._start_ns / 1e9) / _CLOCK_RATE

    @property
    def mount(self) -> tuple[Array, Array]:
        """Its true attitude R_BL and position p_BL on the aircraft."""
        return self._R_BL, self._p_BL

    @property
    def _R_BL(self) -> Array:
        return self.bracket.vectors(self._stated_R_BL.T).T.copy() if self.bracket.turn_rad else self._stated_R_BL

    def _stamps_ns(self, times_s: Array) -> Array:
        return self._start_ns + np.rint(1e9 * _CLOCK_RATE * times_s).astype(np.int64)

    def _transmit(self, packets: list[bytes]) -> list[bytes]:
        """Lose, truncate or delay a few of the packets, and add those that were delayed before."""
        late, self._late, draws = self._late, [], self._rng.random(len(packets))
        for index in np.flatnonzero(draws < _LOST_SHARE + _LATE_SHARE + _TRUNCATED_SHARE)[::-1]:
            packet = packets.pop(index)
            if draws[index] < _LATE_SHARE:
                self._late.append(packet)
            elif draws[index] < _LATE_SHARE + _TRUNCATED_SHARE:
                packets.insert(index, packet[: len(packet) // 2])
        return packets + late


@compiled
def _aim(rays_L: Array, first_s: float, states: Array, R_BL: Array, p_BL: Array) -> tuple[Array, Array, Array]:
    """Return a central origin, each ray's own origin relative to it, and each ray's direction, in the world frame.

    `first_s` is the first ray's time relative to the last state's. A simulator moves the body through each step at
    the velocity and body rate that it has at the step's end, so each ray is traced back from the state that follows it.
    """
    offsets_W, rays_W, mount = np.empty_like(rays_L), np.empty_like(rays_L), columns_of(R_BL)
    middle = states[len(states) // 2]
    origin = plus(vector_at(middle, POSITION), 1.0, rotate(axes_of(middle[ATTITUDE:]), vector_at(p_BL, 0)))
    start = 0
    for row, state in enumerate(states):
        state_s, body = (row + 1 - len(states)) * STEP_S, axes_of(state[ATTITUDE:])
        lidar = rotate(body, mount[0]), rotate(body, mount[1]), rotate(body, mount[2])
        rate_W, lever_W = rotate(body, vector_at(state, BODY_RATE)), rotate(body, vector_at(p_BL, 0))
        offset = minus(plus(vector_at(state, POSITION), 1.0, lever_W), origin)
        velocity = plus(vector_at(state, VELOCITY), 1.0, cross(rate_W, lever_W))
        stop = len(rays_L) if row == len(states) - 1 else min(len(rays_L), int((state_s - first_s) * POINTS_PER_S))
        for i in range(start, stop):
            elapsed_s = first_s - state_s + i * (1 / POINTS_PER_S)
            # Rodrigues' formula to second order, which is off by 2e-5 rad after a whole step at 10 rad/s.
            turn, ray = times(elapsed_s, rate_W), rotate(lidar, row_of(rays_L, i))
            across = cross(turn, ray)
            store_row(rays_W, i, plus(plus(ray, 1.0, across), 0.5, cross(turn, across)))
            store_row(offsets_W, i, plus(offset, elapsed_s, velocity))
        start = max(start, stop)
    return np.array(origin), offsets_W, rays_W


@compiled
def _measure(
    words: Array,
    rays_L: Array,
    ranges_m: Array,
    noise_m: float,
    blind_m: float,
    R_BL: Array,
    p_BL: Array,
    arm_m: float,
    rng: np.random.Generator,
) -> None:
    """Write each return into its zeroed record, a row of 16-bit words: x, y and z in millimetres, then its tag."""
    # Few rays go astray, so the gap to the next such ray is drawn, which is quicker than a draw for every ray.
    stray_share = _DUST_SHARE + _ARM_SHARE + _DROPOUT_SHARE
    mean_gap = -1 / math.log1p(-stray_share)
    next_stray = int(mean_gap * rng.standard_exponential())
    for i in range(len(rays_L)):
        ray, range_m, range_noise_m, tag = row_of(rays_L, i), ranges_m[i], noise_m, 0
        if i == next_stray:
            next_stray += 1 + int(mean_gap * rng.standard_exponential())
            draw = stray_share * rng.random()
            if draw < _DROPOUT_SHARE:
                continue
            if draw < _DROPOUT_SHARE + _DUST_SHARE:
                range_m, tag = rng.uniform(_DUST_RANGE_M[0], _DUST_RANGE_M[1]), _DUST_TAG
            elif norm(plus(vector_at(p_BL, 0), _ARM_RANGE_M, rotate(columns_of(R_BL), ray))) < arm_m:
                range_m, range_noise_m = _ARM_RANGE_M, _RANGE_NOISE_M
        if range_m == np.inf or range_m < blind_m:
            continue
        range_m += range_noise_m * rng.standard_normal()
        if range_m >= blind_m:
            for axis in range(3):
                millimetres = int(np.rint(1000 * range_m * ray[axis]))
                words[i, 2 * axis], words[i, 2 * axis + 1] = millimetres & 0xFFFF, millimetres >> 16 & 0xFFFF
            words[i, 6] = tag << 8
