"""Injects faults from outside the flight program."""

import math
import signal
from collections.abc import Callable, Iterator

import numpy as np
import psutil

from nprim_flight.core.airframe import POSITION_XYZ
from nprim_flight.drivers.px4.messages import Message, Mode, set_mode
from nprim_sim_workers.jobs.sitl_settings import Injection
from nprim_sim_workers.sitl.codec import NUMBERS
from nprim_sim_workers.sitl.rig import Rig

AFTER_M = 15.0  # from the start, beyond which a fault is injected
AT_SPEED_SHARE = 0.92  # of the speed limit, which the aircraft must then have
CEILING_M = 0.45  # above the start, for the fault `fence`
_OUTAGE_S = 3.0  # how long `link-lost` lasts
_STALL_S = 1.0  # how long `program-stall` lasts: longer than PX4's timeout for setpoints
_HELD_S = 3.0  # how long `held` lasts
_GUST_S = 0.8  # how long the gust of `fence` lasts
_STICK = 600  # how far `sticks` moves the roll stick, in thousandths
_STICK_S = 0.3  # the time that this takes
_POSE_LOST_S = 8.0  # how long the simulation goes on after `pose-lost`
_STICK_STEPS = 30  # in which the stick moves
_TURN_RAD = math.radians(20)  # of `heading-jump`: over the 15 degrees that are a fault
_JUMP_M = 3.0  # of `position-jump`: ten times the step that is a fault
_HELD_PER_S = 8.0  # the damping of the velocity in `held`
_GUST_MPS2 = 10.0  # the upward push of `fence`


def inject(fault: Injection, rig: Rig, program: psutil.Process, now_s: float) -> Iterator[float]:
    """Inject the fault. For one that takes time, the generator yields each time at which it must be resumed."""
    if fault == "interrupt":
        program.send_signal(signal.SIGINT)
    elif fault in ("planner-hang", "planner-kill"):
        planner = max(program.children(), key=lambda process: process.memory_info().rss)  # the planning process
        planner.send_signal(signal.SIGSTOP if fault == "planner-hang" else signal.SIGKILL)
    elif fault in ("lidar-silent", "lidar-covered"):
        rig.lidar.is_silent, rig.lidar.is_covered = fault == "lidar-silent", fault == "lidar-covered"
    elif fault == "odometry-stale":
        rig.wire.edits[NUMBERS["ODOMETRY"]] = lambda _: None
    elif fault == "odometry-nan":
        rig.wire.edits[NUMBERS["ODOMETRY"]] = _with(x=math.nan)
    elif fault == "battery-low":
        rig.wire.edits[NUMBERS["SYS_STATUS"]] = _with(battery_remaining=15)
    elif fault == "position-jump" and rig.pose:
        rig.pose.jump(np.array([0.0, _JUMP_M, 0.0]))
    elif fault == "heading-jump" and rig.pose:
        rig.pose.turn(rig.body.state[POSITION_XYZ], _TURN_RAD)
    elif fault == "pose-lost" and rig.pose:
        rig.pose.is_lost = True
        yield now_s + _POSE_LOST_S  # to see what the autopilot does once its estimate has run out
    elif fault == "remote-lost":
        rig.roll_stick = None
    elif fault == "sticks":
        for step in range(1, _STICK_STEPS + 1):  # a thumb takes time, and PX4 1.18 ignores a stick that jumps
            rig.roll_stick = _STICK * step // _STICK_STEPS
            yield now_s + _STICK_S * step / _STICK_STEPS
        rig.roll_stick = 0
    elif fault == "mode-switch":
        rig.wire.send_as_ground_station(set_mode(Mode.HOLD))
    elif fault == "link-lost":
        rig.wire.cut_until_s = now_s + _OUTAGE_S
    elif fault == "program-kill":
        program.kill()
    elif fault == "program-stall":
        program.suspend()
        yield now_s + _STALL_S
        program.resume()
    elif fault == "held":
        rig.body.held_per_s = _HELD_PER_S
        yield now_s + _HELD_S
        rig.body.held_per_s = 0.0
    elif fault == "fence":
        rig.body.push_mps2 = np.array([0.0, 0.0, _GUST_MPS2])
        yield now_s + _GUST_S
        rig.body.push_mps2 = np.zeros(3)


def _with(**fields: float) -> Callable[[Message], Message]:
    return lambda message: Message(message.name, message.fields | fields)
