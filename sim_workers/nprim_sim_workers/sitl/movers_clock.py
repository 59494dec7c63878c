"""When the movers of a SITL flight set off: as the flight program says that it has begun to navigate."""

from pathlib import Path

from nprim_flight.onboard.supervisor import Phase

_ANNOUNCEMENT = f"\n{Phase.NAVIGATING.name.capitalize()};".encode()  # how its line for that phase starts


def is_navigating(printed: Path) -> bool:
    """Whether the flight program, whose output goes to this file, has finished its take-off."""
    return _ANNOUNCEMENT in printed.read_bytes()
