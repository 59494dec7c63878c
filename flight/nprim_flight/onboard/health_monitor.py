"""The in-flight health checks of the autopilot, the lidar and the planner."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from nprim_flight.control.timed_trajectory import TimedTrajectory
from nprim_flight.core.airframe import ATTITUDE, BODY_RATE, POSITION_XYZ, VELOCITY_XYZ
from nprim_flight.core.frame_change import FrameChange
from nprim_flight.drivers.livox.receiver import LidarNetwork
from nprim_flight.drivers.px4.telemetry import Odometry, Telemetry
from nprim_flight.estimation.deskewing import LidarHealth
from nprim_flight.estimation.height_drift import Sinking
from nprim_flight.onboard.faults import Fault, FaultEvent
from nprim_models.core.geometry import Array, wrap_angle, yaw_of

ODOMETRY_AGE_S = 0.15  # older odometry is a fault: about seven missed messages
PLANNER_SILENCE_S = 0.25  # a longer wait for the planning process's report is a fault
SCAN_AGE_S = 0.35  # an older scan is a fault: three missed scans
LOW_BATTERY_SHARE = 0.2  # below this, the aircraft looks for ground and lands
STATUS_AGE_S = 5.0  # an older report of the battery counts as none
JUMP_M = 0.3  # an unexplained step in position over this is a jump
_JUMP_RAD = math.radians(15)  # and so is one in heading over this
_RESET_SHARE = 0.3  # of those, where the estimator itself says that it was reset
_SPREAD_GROWTH_M = 0.1  # the least growth in PX4's position uncertainty that counts as losing its position
_UNCORRECTED_M = 0.5  # the most by which the correction of the height may fall behind the drift


class Report(NamedTuple):
    """What the planning process sends to the control loop, fifty times a second."""

    time_s: float = -math.inf
    lidar: LidarHealth = LidarHealth()
    ceiling_m: float = math.inf  # the height of the lowest thing in the take-off column
    height_m: float = math.nan  # over the ground that the lidar saw there
    resumes: int = 0  # the orders to resume that it has taken; a trajectory from before the last one is stale
    is_seeking_ground: bool = False
    network: LidarNetwork = LidarNetwork()
    trajectory: TimedTrajectory | None = None
    plan_s: float = 0.0  # wall time for that trajectory
    arrived: bool = False  # at the last goal or, for a landing, over ground to land on
    fault_event: FaultEvent | None = None
    log_dropped: int = 0
    sinking: Sinking = Sinking()
    notice: str = ""  # why the guard slows or stops the aircraft, if it does
    margin_m: float = math.nan  # the guard's, in a hover or a cruise; NaN while no guard runs
    tracks: int = 0  # the movers that the navigator tracks
    goals_left: int | None = None  # of the present leg; None while nothing navigates


def fault_events(
    now_s: float, telemetry: Telemetry, report: Report, spread_at_start_m: float, had_remote: bool
) -> Iterator[FaultEvent]:
    """Yield every present fault. Root causes come first: without odometry, for example, the scans stop too."""
    odometry = telemetry.odometry
    assert odometry is not None
    if now_s - telemetry.invalid_s < ODOMETRY_AGE_S:
        yield FaultEvent(Fault.ODOMETRY, "PX4's odometry holds NaN")
    if (age_s := now_s - odometry.time_s) > ODOMETRY_AGE_S:
        if now_s - telemetry.heard_s > ODOMETRY_AGE_S - 0.04:
            yield FaultEvent(Fault.LINK, f"nothing has come from PX4 for {now_s - telemetry.heard_s:.2f} s")
        yield FaultEvent(Fault.ODOMETRY, f"PX4's odometry is {age_s:.2f} s old")
    if math.isinf(odometry.spread_m):
        yield FaultEvent(Fault.POSE, "PX4 no longer says how sure it is of its position")
    elif odometry.spread_m > spread_at_start_m + max(_SPREAD_GROWTH_M, spread_at_start_m / 2):
        yield FaultEvent(
            Fault.POSE, f"PX4 is losing its position: the uncertainty has grown to {odometry.spread_m:.2f} m"
        )
    if (behind_m := report.sinking.correction_m - telemetry.height_correction_m) > _UNCORRECTED_M:
        yield FaultEvent(
            Fault.HEIGHT, f"the aircraft is sinking and PX4 does not know it: {behind_m:.1f} m are uncorrected"
        )
    is_stale = now_s - telemetry.status_s > STATUS_AGE_S
    if is_stale or telemetry.battery_share is None or telemetry.battery_share < LOW_BATTERY_SHARE:
        yield FaultEvent(Fault.BATTERY, f"the battery is under {LOW_BATTERY_SHARE:.0%}, or no longer reported")
    if had_remote and not telemetry.has_remote:
        yield FaultEvent(Fault.REMOTE, "PX4 has lost the remote control")
    if now_s - report.time_s > PLANNER_SILENCE_S:
        yield FaultEvent(Fault.PLANNER, f"the planner has been silent for {now_s - report.time_s:.2f} s")
    if report.time_s - report.lidar.scan_s > SCAN_AGE_S:
        yield FaultEvent(Fault.LIDAR, "whole scans have stopped coming from the lidar")
    if report.lidar.covered:
        yield FaultEvent(Fault.LIDAR, "what the lidar had in view has vanished, as if it were covered")


class Jump(NamedTuple):
    """A step in PX4's estimate, as when its estimator resets."""

    step_m: float
    change: FrameChange
    has_turned_velocity: bool  # along with the heading, if that turned


def unexplained_change(before: Odometry, after: Odometry) -> FrameChange:
    """Return the step in position and yaw that motion does not explain, however small it is."""
    step, turn_rad = _unexplained(before, after)
    return FrameChange.about(after.state[POSITION_XYZ] - step, turn_rad, step)


def _unexplained(before: Odometry, after: Odometry) -> tuple[Array, float]:
    elapsed_s, mean = after.time_s - before.time_s, (before.state + after.state) / 2
    turn_rad = wrap_angle(yaw_of(after.state[ATTITUDE:]) - yaw_of(before.state[ATTITUDE:]))
    step = (after.state - before.state)[POSITION_XYZ] - elapsed_s * mean[VELOCITY_XYZ]
    return step, turn_rad - elapsed_s * mean[BODY_RATE + 2]


def jump_between(before: Odometry, after: Odometry) -> Jump | None:
    """Return the step in position and yaw that motion does not explain, or None if it is small."""
    (step, turn_rad), elapsed_s = _unexplained(before, after), after.time_s - before.time_s
    share, rates = 1.0 if after.resets == before.resets else _RESET_SHARE, (before.state + after.state)[BODY_RATE:] / 2
    is_step = math.hypot(*step) > share * JUMP_M + elapsed_s**2
    is_turn = abs(turn_rad) > share * _JUMP_RAD + 2 * abs(elapsed_s) * np.linalg.norm(rates)
    if not (is_step or is_turn):
        return None
    change = FrameChange.about(after.state[POSITION_XYZ] - step, turn_rad * is_turn, step)
    was, velocity = before.state[VELOCITY_XYZ], after.state[VELOCITY_XYZ]
    return Jump(math.hypot(*step), change, math.dist(velocity, change.vectors(was)) <= math.dist(velocity, was))
