"""The pre-flight checks. Each problem is a sentence that names its cure."""

import math
from collections.abc import Iterator

import numpy as np

from nprim_flight.control.px4_steering import LEAD_S, PLANNING_DELAY_S
from nprim_flight.core.airframe import ATTITUDE, POSITION, POSITION_XYZ, speed_of
from nprim_flight.drivers.px4.messages import Mode
from nprim_flight.drivers.px4.telemetry import Telemetry
from nprim_flight.estimation.deskewing import SEEING_RETURNS
from nprim_flight.estimation.odometry.health import COVERED, SATURATED, SILENT, STARTING, OdometryHealth
from nprim_flight.estimation.odometry.status import NOT_RUNNING
from nprim_flight.missions.mission import Mission
from nprim_flight.onboard.health_monitor import ODOMETRY_AGE_S, PLANNER_SILENCE_S, SCAN_AGE_S, STATUS_AGE_S, Report
from nprim_flight.onboard.odometry_watch import in_words
from nprim_flight.onboard.take_off import blocked_column, wrong_heading
from nprim_models.core.geometry import Array, matrix_of

NOT_ARMABLE = "PX4 is not ready to arm"
_MIN_ODOMETRY_HZ = 45  # the navigator's 50 Hz, less a tenth
_MAX_DELAY_S = 0.05  # of odometry on the link: a third of the age that is a fault
_MIN_BATTERY_SHARE = 0.4  # twice the share at which a flight must land
_MAX_SPREAD_M = 1.0  # of PX4's position uncertainty
_NEVER_ARMABLE = (Mode.OFFBOARD, Mode.LAND)  # left over from the last flight; the next one arms in Hold
_FARTHEST_M = 100_000.0  # from the local origin: there, single precision steps by 8 mm
_FEW_PACKETS = 0.1  # as a share of those used: half of what costs a scan
_MOUNT_ERROR_DEG = 4.0  # between the lidar's stated tilt and the one that its accelerometer shows
_STILL_MPS = 0.3  # an estimate that moves faster on the ground is wrong
_ODOMETRY_CURES = {  # by the cause. Any other lies in the surroundings
    NOT_RUNNING.cause: "start `nprim odometry` with the same aircraft file",
    STARTING: "leave the aircraft still",
    COVERED: "take the lidar's cover off and clean it",
    SILENT: "check the lidar's power and cable",
    SATURATED: "damp the lidar's mount",
}


def odometry_problems(health: OdometryHealth) -> Iterator[str]:
    """Our own odometry must be good, with nothing against it."""
    if health.quality:
        cure = _ODOMETRY_CURES.get(health.cause, "take off where trunks or walls stand on several sides")
        yield f"{in_words(health)}; {cure}"


def timing_problems(planner: str, plan_s: float) -> Iterator[str]:
    """A plan must be ready before the control loop begins to act on it."""
    if plan_s > (allowed_s := PLANNING_DELAY_S - LEAD_S):
        cure = "select the highest power mode, and stop other programs"
        took = f"a plan takes {1e3 * plan_s:.0f} ms on this computer, and {1e3 * allowed_s:.0f} are allowed"
        yield f"{planner} is too slow: {took}; {cure}"


def sensing_problems(now_s: float, telemetry: Telemetry, report: Report) -> Iterator[str]:
    """Yield the problems of the odometry and the lidar, which matter to a shadow flight too."""
    odometry, lidar = telemetry.odometry, report.lidar
    if not telemetry.is_timed:
        yield "PX4 answers neither PING nor TIMESYNC; check the wire that leads to it, and any router in the link"
        return
    if odometry is None or now_s - odometry.time_s > ODOMETRY_AGE_S:
        yield "no fresh, valid odometry comes from PX4; check its position estimate, and the link's load"
        return
    if telemetry.odometry_hz < _MIN_ODOMETRY_HZ:
        need = f"{_MIN_ODOMETRY_HZ} Hz is needed"
        yield f"odometry comes at {telemetry.odometry_hz:.0f} Hz, and {need}; use 921600 baud or more, and MAV_x_RATE 0"
    elif telemetry.odometry_delay_s > _MAX_DELAY_S:
        yield f"odometry comes {telemetry.odometry_delay_s:.2f} s late; use a wired link, with no router in it"
    if now_s - report.time_s > PLANNER_SILENCE_S:
        yield "the planning process does not answer; check the lidar's address and this computer's load"
    elif report.time_s - lidar.scan_s > SCAN_AGE_S:
        yield _why_no_scans(report)
    elif lidar.returns < SEEING_RETURNS:
        yield f"the lidar sees nothing ({lidar.returns} returns in a scan); take its cover off and clean it"


def _why_no_scans(report: Report) -> str:
    (used, damaged, untimely), network = report.lidar.packets, report.network
    if damaged > _FEW_PACKETS * used:
        cure = "check that it is a Mid-360, its cable, and that nothing else sends to its ports"
        return f"the lidar's packets arrive damaged ({damaged} of {used + damaged + untimely}); {cure}"
    if untimely > _FEW_PACKETS * used:
        return "the lidar's clock keeps stepping; check its PTP or GPS time source, and this computer's load"
    if used:
        return "the lidar's packets are being lost; check its cable, and net.core.rmem_max with `nprim doctor`"
    if network.other_sender:
        return f"packets come from {network.other_sender}, and none from the lidar; correct aircraft.lidar.address"
    spin_up = "its motor takes up to 10 s to spin up"
    if network.has_answered:
        return (
            f"the lidar answers but sends no points yet, as {spin_up}; if that lasts, check its power and the firewall"
        )
    if network.is_asked:
        return "the lidar does not answer; check its power and cable, and aircraft.lidar.address"
    cure = "it is only listened to, so check that its driver runs, or set aircraft.lidar.mode to own"
    return f"the lidar is silent, though {spin_up}; {cure}"


def arming_problems(now_s: float, mission: Mission, telemetry: Telemetry, report: Report) -> Iterator[str]:
    """Yield all that stands in the way of arming at this moment."""
    yield from (problems := list(sensing_problems(now_s, telemetry, report)))
    if telemetry.mode is None:
        yield "PX4 does not send CURRENT_MODE; update it to 1.16 or later"
    if not telemetry.armable and telemetry.mode not in _NEVER_ARMABLE:
        yield f"{NOT_ARMABLE}; see its reasons in the ground station"
    if telemetry.armed is not False or not telemetry.on_ground:
        yield "PX4 does not report the aircraft as landed and disarmed; set it down"
    if telemetry.battery_share is None or now_s - telemetry.status_s > STATUS_AGE_S:
        yield "PX4 does not report the battery; set up its power module"
    elif telemetry.battery_share < _MIN_BATTERY_SHARE:
        yield f"the battery is at {telemetry.battery_share:.0%}; charge it to {_MIN_BATTERY_SHARE:.0%} or more"
    if mission.aircraft.needs_remote and not telemetry.has_remote:
        yield "PX4 hears no remote control, so nobody could take over; switch it on, or set needs_remote = false"
    if problems or telemetry.odometry is None:
        return

    state, up_B = telemetry.odometry.state, report.lidar.mount.up_B
    if speed_of(state) > _STILL_MPS:
        yield "PX4's estimate is moving; leave the aircraft still, and check the source of its position"
    if (away_m := math.hypot(*state[POSITION_XYZ])) > _FARTHEST_M:
        cure = "restart PX4, and with an outside pose send SET_GPS_GLOBAL_ORIGIN before the first pose"
        yield f"PX4 puts the aircraft {away_m / 1000:,.0f} km from its origin, so its positions are coarse; {cure}"
    if math.isinf(spread_m := telemetry.odometry.spread_m):
        yield "PX4's odometry has no covariance, so a loss of position would go unnoticed; use EKF2"
    elif spread_m > _MAX_SPREAD_M:
        yield f"PX4 knows its position only to {spread_m:.1f} m; wait for a better fix, or give it lidar odometry"
    if up_B is None:
        yield "the lidar's accelerometer is silent, so its mount cannot be checked; turn its IMU stream on"
    elif (error_deg := _angle_deg(np.array(up_B), matrix_of(state[ATTITUDE:])[2])) > _MOUNT_ERROR_DEG:
        yield f"the lidar is {error_deg:.0f} degrees off its stated mount; correct tilt_deg (negative is nose down)"
    elif cause := wrong_heading(report.lidar.mount):  # known by now only if the aircraft was carried about
        yield cause
    if cause := blocked_column(mission, report, state[POSITION + 2] + mission.take_off_m):
        yield f"{cause}; move the aircraft, or step away from it"


def _angle_deg(one: Array, other: Array) -> float:
    return math.degrees(math.atan2(np.linalg.norm(np.cross(one, other)), one @ other)) if one.any() else 180.0
