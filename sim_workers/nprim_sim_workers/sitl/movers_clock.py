"""When the movers of a SITL flight set off: with the navigation, which the flight program announces ahead of time."""

from pathlib import Path

from nprim_flight.control.px4_steering import SWITCH_S
from nprim_flight.onboard.phases import Phase

WAIT_S = SWITCH_S  # from the announcement to the navigator's first cycle
_ANNOUNCEMENT = f"\n{Phase.NAVIGATING.name.capitalize()};".encode()  # how the program's line for that phase starts


def is_navigating(printed: Path) -> bool:
    """Whether the flight program, whose output goes to this file, has finished its take-off."""
    return _ANNOUNCEMENT in printed.read_bytes()
