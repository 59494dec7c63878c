"""The PX4 parameters that must be right before a flight among trees. They are read, and never written."""

from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from nprim_flight.drivers.px4.gains import Px4Gains

_QUICKEST_STICK_PER_S = 5.0  # from the centre to the stop in 0.2 s
_STICK_OVERRIDES = ("COM_RC_OVERRIDE", "MAN_OVERRIDE_SPD")  # up to PX4 1.17, and from 1.18 on
_FILTER_GAINS = ("MC_REF_W_N", "MC_REF_FF")  # from 1.18 on


class _Rule(NamedTuple):
    is_safe: Callable[[float], bool]
    cure: int | float  # the value that the user is told to set; its type is the parameter's
    harm: str  # why another value is unsafe
    optional: bool = False  # not in every release of PX4


def _one_of(*values: int) -> Callable[[float], bool]:
    return lambda value: value in values


def _hold_or_land(event: str) -> str:
    return f"{event} must end in Hold or Land, since Return climbs into the canopy and Terminate drops the aircraft"


# These shorten PX4's own stop, which avoids no obstacle. docs/sitl.md has the measurements.
_STOP_RULES = {
    "MPC_ACC_HOR": _Rule(lambda mps2: mps2 >= 8, 10.0, "PX4 must brake hard when it takes over among trees"),
    "MPC_JERK_MAX": _Rule(lambda mps3: mps3 >= 30, 50.0, "Position mode must start to brake at once"),
    "MPC_JERK_AUTO": _Rule(
        lambda mps3: 15 <= mps3 <= 30, 20.0, "outside 15 to 30, Hold brakes too late and overshoots"
    ),
}
RULES = {
    "COM_OBL_RC_ACT": _Rule(_one_of(4, 5), 5, _hold_or_land("losing this program")),
    "COM_OF_LOSS_T": _Rule(
        lambda s: 0.19 < s < 0.31, 0.2, "PX4 must notice within 0.2 to 0.3 s that setpoints stopped"
    ),
    "COM_RC_OVERRIDE": _Rule(_one_of(3), 3, "the sticks must override Offboard, Hold and Land", True),
    "MAN_OVERRIDE_SPD": _Rule(
        lambda per_s: 0 <= per_s <= _QUICKEST_STICK_PER_S, 1.0, "moving a stick must override Offboard", True
    ),
    "COM_RC_IN_MODE": _Rule(lambda mode: mode != 4, 3, "the sticks must not be disabled"),
    "COM_LOW_BAT_ACT": _Rule(
        _one_of(2), 2, "an empty battery must land, also from a Hold after this program has ended"
    ),
    "NAV_RCL_ACT": _Rule(_one_of(1, 3, 7), 1, _hold_or_land("losing the remote control")),
    "NAV_DLL_ACT": _Rule(_one_of(0), 0, "losing the ground station must not start a mode that stops blindly"),
    "COM_RCL_EXCEPT": _Rule(
        lambda bits: bool(int(bits) & 4), 4, "on losing the remote control, PX4 would stop blindly"
    ),
    "GF_ACTION": _Rule(_one_of(0, 1, 2, 5), 2, _hold_or_land("breaching PX4's geofence")),
    "COM_FLTT_LOW_ACT": _Rule(_one_of(0, 1), 1, "low flight time must not start a Return into the canopy", True),
    "COM_FLT_TIME_MAX": _Rule(lambda s: s <= 0, -1, "a flight time limit starts a Return into the canopy", True),
    "COM_WIND_MAX_ACT": _Rule(_one_of(0, 1, 2, 5), 2, _hold_or_land("high wind"), True),
    "COM_ACT_FAIL_ACT": _Rule(_one_of(0, 1, 2), 2, _hold_or_land("a failed motor"), True),
    "COM_IMB_PROP_ACT": _Rule(_one_of(-1, 0, 2), 2, _hold_or_land("an imbalanced propeller"), True),
    "NAV_TRAFF_AVOID": _Rule(_one_of(0, 1, 3, 4), 1, _hold_or_land("meeting other air traffic"), True),
    "COM_GNSSLOSS_ACT": _Rule(_one_of(0, 2), 0, _hold_or_land("losing a GNSS receiver"), True),
    "COM_PARACHUTE": _Rule(_one_of(0, 1, 3), 1, _hold_or_land("a fault of the parachute"), True),
    "COM_ARM_ODID": _Rule(_one_of(0, 1, 2, 4), 2, _hold_or_land("losing the remote ID"), True),
    "COM_DISARM_LAND": _Rule(lambda s: s > 0, 2.0, "PX4 must disarm after landing"),
    "MAV_FWDEXTSP": _Rule(_one_of(1), 1, "PX4 must accept setpoints over MAVLink"),
    "MPC_TILTMAX_AIR": _Rule(lambda degrees: degrees >= 45, 45.0, "braking needs a tilt of 45 degrees"),
    **_STOP_RULES,
    "MPC_TILTMAX_LND": _Rule(
        lambda degrees: degrees >= 20, 20.0, "it bounds the tilt just after lift-off, which must withstand a gust"
    ),
}
TYPES: dict[str, type] = (
    {name: type(rule.cure) for name, rule in RULES.items()}
    | {name.upper(): float for name in Px4Gains.model_fields}
    | {"MPC_XY_VEL_MAX": float, "EKF2_EV_CTRL": int, "COM_POS_LOW_EPH": float, "COM_POS_LOW_ACT": int}
    | {"SYS_VEHICLE_RESP": float}
)
_SPEED_MARGIN = 1.25  # PX4's own speed limit over the mission's, so that it can catch up with a plan


def missing_gains(parameters: Mapping[str, float]) -> Iterator[str]:
    """Yield a message for each controller gain that PX4 did not report."""
    has_filter = any(name in parameters for name in _FILTER_GAINS)
    for name in map(str.upper, Px4Gains.model_fields):
        if name not in parameters and (has_filter or name not in _FILTER_GAINS):
            yield _unreported(name)


def _unreported(name: str) -> str:
    return f"PX4 did not report {name}; check the link, and that this is a multicopter"


def harmful_parameters(
    parameters: Mapping[str, float], speed_mps: float, has_own_odometry: bool = False
) -> Iterator[str]:
    """Yield a message for each parameter that is missing or unsafe for this flight, with the value to set."""
    max_mps = _SPEED_MARGIN * speed_mps
    rules = RULES | {"MPC_XY_VEL_MAX": _Rule(lambda mps: mps >= max_mps, max_mps, "PX4 would fall behind the plan")}
    if has_own_odometry:
        harm = "PX4 must use the position, height, velocity and heading of the aircraft's [odometry]"
        rules["EKF2_EV_CTRL"] = _Rule(_one_of(15), 15, harm)
    if parameters.get("COM_POS_LOW_EPH", -1) > 0:
        rules["COM_POS_LOW_ACT"] = _Rule(_one_of(0, 1, 2, 5), 5, _hold_or_land("a poor position estimate"))
    if any(name in parameters and not rule.is_safe(parameters[name]) for name, rule in _STOP_RULES.items()):
        harm = "PX4's responsiveness slider overwrites its limits on acceleration and jerk"
        rules["SYS_VEHICLE_RESP"] = _Rule(lambda share: share < 0, -0.4, harm, True)
    yield from missing_gains(parameters)
    if not any(name in parameters for name in _STICK_OVERRIDES):
        yield _unreported(" or ".join(_STICK_OVERRIDES))
    for name, rule in rules.items():
        if name not in parameters:
            if not (rule.optional or name.lower() in Px4Gains.model_fields):
                yield _unreported(name)
        elif not rule.is_safe(parameters[name]):
            yield f"{name} is {parameters[name]:g}, but {rule.harm}; set it to {rule.cure:g}"
