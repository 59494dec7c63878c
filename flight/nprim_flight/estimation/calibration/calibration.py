"""Gathers the lidar's packets and the autopilot's rates, says what motion is lacking, and gives the result."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nprim_flight.core.airframe import ATTITUDE, BODY_RATE
from nprim_flight.drivers.livox.packets import IMU, decode_imu, parse_packets
from nprim_flight.estimation.calibration.gyroscopes import MAX_DELAY_S, WINDOW_S, align, mean_rates
from nprim_flight.estimation.odometry.feed import add_packets
from nprim_flight.estimation.odometry.health import STARTING, Quality
from nprim_flight.estimation.odometry.odometry import SCAN_S, Estimate, LidarOdometry
from nprim_models.core.geometry import Array, matrix_of
from nprim_models.errors import NprimError

_NEAREST_M = 1.0  # nearer returns are from whoever holds the aircraft
_WAIT_S = 0.05  # for late packets
_ROCKING_RAD2_PER_S = 3.0  # the integral of the squared rate about an axis: three swings of 30 degrees, 3 s each
_ROCKING = "roll it from side to side", "pitch its nose up and down"
_UPRIGHT_COSINE = math.cos(math.radians(15))
_SECTORS = 8  # of the heading. The bias is told from gravity by how it turns with the aircraft
_SECTOR_S = 0.8  # for which the aircraft must be upright in each
_MAX_POOR_SHARE = 0.1  # of the scans
_MAX_UNEXPLAINED_SHARE = 0.1  # of the rates; two gyroscopes on one rigid body leave about 0.01
_MAX_BIAS_MPS2 = 1.0  # as in the aircraft's file
_MAX_STEP_S = 1.0  # of the lidar's clock against this computer's
_GYROSCOPE_ALIGNMENT_DEG = 0.2  # assumed, between the lidar's own gyroscope and its rays; the fit cannot see it


class Calibrated(NamedTuple):
    """What a calibration found. The mount is a tilt, then a roll, then a yaw about the lidar's own axis.

    Attributes:
        tilt_deg: As `lidar.tilt_deg`, but beyond 90 for a lidar that is upside down.
        roll_deg: By which the lidar's top leans to the right.
        yaw_deg: As `lidar.yaw_deg`.
        deviation_deg: Of each of those.
        delay_s: By which the autopilot's rates lag the lidar's, on this computer's clock.
        force_bias_mps2: The accelerometer's bias.
        force_bias_deviation_mps2: Its deviation on each axis.
    """

    tilt_deg: float
    roll_deg: float
    yaw_deg: float
    deviation_deg: float
    delay_s: float
    force_bias_mps2: Array
    force_bias_deviation_mps2: Array


class Calibration:
    """One calibration. It owns no clock or socket: all times are the caller's."""

    def __init__(self) -> None:
        self._odometry = LidarOdometry(_NEAREST_M, _WAIT_S)
        self._estimate: Estimate | None = None
        self._lidar_rates: list[Array] = []  # rows of a stamp, a rate and an arrival time
        self._body_rates: list[tuple[float, ...]] = []  # rows of a time and a rate
        self._is_upright, self._upright_s = False, np.zeros(_SECTORS)
        self._scans, self._poor_causes = 0, list[str]()

    @property
    def has_scans(self) -> bool:
        """Whether the odometry has begun."""
        return self._estimate is not None

    def add_packets(self, arrival_s: float, datagrams: Sequence[bytes]) -> None:
        """Take the lidar's datagrams that had arrived at this time."""
        packets = parse_packets(datagrams)
        if len(inertial := packets[packets.headers["kind"] == IMU]):
            arrivals_s = np.full(len(inertial), arrival_s)
            self._lidar_rates.append(np.column_stack([inertial.stamps_s, decode_imu(inertial)[:, 0], arrivals_s]))
        add_packets(self._odometry, datagrams)
        for estimate in self._odometry.estimates():
            self._estimate, self._scans = estimate, self._scans + 1
            if estimate.health.quality >= Quality.POOR and estimate.health.cause != STARTING:
                self._poor_causes.append(estimate.health.cause)
            elif self._is_upright:
                R_WL = estimate.pose.R_WL
                heading_rad = math.atan2(R_WL[1, 0] - R_WL[0, 1], R_WL[0, 0] + R_WL[1, 1])
                self._upright_s[math.floor(heading_rad / math.tau * _SECTORS) % _SECTORS] += SCAN_S

    def add_state(self, time_s: float, state: Array) -> None:
        """Take the autopilot's state at this time. Only its tilt and its body rate are used."""
        if not self._body_rates or time_s > self._body_rates[-1][0]:
            self._body_rates.append((time_s, *state[BODY_RATE:]))
            self._is_upright = matrix_of(state[ATTITUDE:])[2, 2] > _UPRIGHT_COSINE

    def lacking(self) -> list[str]:
        """Return the motions that are still needed, as instructions."""
        rocked = np.zeros(3)
        if len(body := np.array(self._body_rates)) > 1:
            rocked = WINDOW_S * np.nansum(mean_rates(body, np.arange(body[0, 0], body[-1, 0], WINDOW_S)) ** 2, axis=0)
        motions = [motion for axis, motion in enumerate(_ROCKING) if rocked[axis] < _ROCKING_RAD2_PER_S]
        if (faced := int((self._upright_s >= _SECTOR_S).sum())) < _SECTORS:
            motions.append(f"hold it level and turn slowly on the spot ({faced} of {_SECTORS} headings done)")
        return motions

    def result(self) -> Calibrated:
        """Return what was found, or raise `NprimError` with the reason why nothing can be trusted."""
        if len(self._poor_causes) > _MAX_POOR_SHARE * self._scans:
            cause = max(self._poor_causes, key=self._poor_causes.count)
            raise NprimError(f"the odometry was poor, from {cause}; calibrate among trees or walls, 2 to 10 m away")
        if lacking := self.lacking():
            raise NprimError(f"there was too little motion to calibrate: {'; '.join(lacking)}")
        fit = align(np.array(self._body_rates), self._lidar_rates_on_our_clock())
        if not fit or fit.unexplained_share > _MAX_UNEXPLAINED_SHARE or abs(fit.delay_s) > MAX_DELAY_S:
            raise NprimError(
                "the lidar's gyroscope and the autopilot's do not show the same motion; check that the lidar is "
                "fixed firmly to this aircraft, and that the link is not late"
            )
        assert self._estimate is not None, "it has faced every heading"
        estimate, (x, y, z) = self._estimate, fit.R_BL[:, 2]
        if not np.abs(estimate.force_bias_mps2).max() <= _MAX_BIAS_MPS2:
            raise NprimError(f"the accelerometer's bias came out over {_MAX_BIAS_MPS2:g} m/s^2; turn more gently")
        tilt, roll = math.atan2(-x, z), math.atan2(-y, math.hypot(x, z))
        yaw = math.atan2(fit.R_BL[1, 0], fit.R_BL[1, 1])
        return Calibrated(
            math.degrees(tilt),
            math.degrees(roll),
            math.degrees(yaw),
            math.hypot(math.degrees(fit.deviation_rad), _GYROSCOPE_ALIGNMENT_DEG),
            fit.delay_s,
            estimate.force_bias_mps2,
            estimate.force_bias_deviation_mps2,
        )

    def _lidar_rates_on_our_clock(self) -> Array:
        rows = np.concatenate(self._lidar_rates)
        rows = rows[np.isfinite(rows).all(axis=1)]
        offsets_s = rows[:, -1] - rows[:, 0]
        if np.abs(offsets_s - np.median(offsets_s))[[0, -1]].max() > _MAX_STEP_S:
            raise NprimError("the lidar's clock stepped; wait until its PTP or GPS time has settled, and try again")
        rows = rows[np.unique(rows[:, 0], return_index=True)[1], :-1]
        rows[:, 0] += offsets_s.min()  # a packet can only arrive late
        return rows
