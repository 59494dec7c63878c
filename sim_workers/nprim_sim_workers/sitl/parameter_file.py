"""Reads a user's PX4 parameters from the file that QGroundControl saves."""

import math
import re
from pathlib import Path

from nprim_flight.drivers.px4.parameters import TYPES
from nprim_models.core.config_files import read_text
from nprim_models.errors import InputError, shortened

_AUTOPILOT = "1"  # its MAVLink component id; the file also lists cameras and gimbals
# Besides all that the flight program reads: the controllers' gains, limits and filters. The rest describes hardware
# that SITL does not have, such as calibrations, outputs and serial ports.
_FLOWN = re.compile(r"(MC|MPC)_\w+|IMU_D?GYRO_CUTOFF")
# These follow the simulated airframe and its source of pose.
_SET_BY_SITL = ("MPC_THR_HOVER", "EKF2_EV_CTRL")


def read_parameter_file(file: Path) -> dict[str, float]:
    """Return the parameters that SITL flies with. A line is: vehicle id, component id, name, value and type."""
    parameters = {}
    for number, line in enumerate(read_text(file).splitlines(), 1):
        if not line.strip() or line.lstrip().startswith("#"):
            continue
        try:
            _, component, name, text, _ = line.split()
            value = float(text)
        except ValueError:
            form = "vehicle id, component id, name, value and type, as QGroundControl saves them"
            raise InputError(f"{file}, line {number}: `{shortened(line.strip())}` is not {form}") from None
        if component == _AUTOPILOT and (name in TYPES or _FLOWN.fullmatch(name)) and name not in _SET_BY_SITL:
            if not math.isfinite(value):
                raise InputError(f"{file}, line {number}: {name} is {text}")
            parameters[name] = value
    if not parameters:
        raise InputError(f"{file} holds none of PX4's gains or failsafes; is it from a PX4 multicopter?")
    return parameters
