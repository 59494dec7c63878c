"""The PX4 parameters that a SITL flight flies with, and where on Earth it takes place."""

import math

import numpy as np

from nprim_flight.core.airframe import POSITION
from nprim_flight.drivers.px4.frames import EARTH_RADIUS_M
from nprim_flight.drivers.px4.parameters import RULES
from nprim_models.core.geometry import Array
from nprim_sim_workers.jobs.sitl_settings import Sitl
from nprim_sim_workers.vehicle.vehicle import Vehicle

POSE_DELAY_S = 0.08  # of the outside pose, which PX4's estimator is told too
ORIGIN_DEG = (47.397742, 8.545594)  # latitude and longitude of PX4's customary place in simulation
ORIGIN_M = 488.0  # its height above sea level
_BATTERY_LIFE_S = 86_400.0  # PX4's longest: at its default of a minute, the program would turn home at once

_CURED = (  # their defaults are refused
    "COM_OBL_RC_ACT",
    "COM_OF_LOSS_T",
    "COM_RC_OVERRIDE",  # PX4 1.18 lacks it, and passes over it
    "COM_LOW_BAT_ACT",
    "NAV_RCL_ACT",
    "COM_RCL_EXCEPT",
    "COM_FLTT_LOW_ACT",  # only in PX4 1.16
    "MPC_ACC_HOR",
    "MPC_JERK_MAX",
    "MPC_JERK_AUTO",
    "MPC_TILTMAX_LND",
)
_NO_GPS_OR_COMPASS = {"EKF2_HGT_REF": 3, "EKF2_MAG_TYPE": 5, "EKF2_GPS_CTRL": 0, "SYS_HAS_GPS": 0, "SYS_HAS_MAG": 0}
_SOURCES: dict[str, dict[str, float]] = {
    "gps": {},
    "outside": {**_NO_GPS_OR_COMPASS, "EKF2_EV_CTRL": 11, "EKF2_EV_DELAY": 1e3 * POSE_DELAY_S},
    "lidar": {**_NO_GPS_OR_COMPASS, "EKF2_EV_CTRL": 15, "EKF2_EV_DELAY": 5},
}


def px4_parameters(sitl: Sitl, vehicle: Vehicle) -> dict[str, float]:
    """The parameters that `nprim fly` demands, then the user's own, the gains and the source of pose."""
    parameters: dict[str, float] = {name: RULES[name].cure for name in _CURED} | sitl.parameters
    gains = vehicle.px4.model_dump(exclude_unset=True, exclude_none=True)
    parameters |= {name.upper(): value for name, value in gains.items()}
    return parameters | _SOURCES[sitl.pose] | {"SIM_BAT_DRAIN": _BATTERY_LIFE_S}


def place_deg(state: Array) -> tuple[float, float]:
    """Latitude and longitude, on a flat Earth: good to a centimetre over a few hundred metres."""
    east, north = np.degrees(state[POSITION : POSITION + 2] / EARTH_RADIUS_M)
    return ORIGIN_DEG[0] + north, ORIGIN_DEG[1] + east / math.cos(math.radians(ORIGIN_DEG[0]))
