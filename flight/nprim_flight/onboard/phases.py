"""The phases of a flight."""

from enum import IntEnum


class Phase(IntEnum):
    """In their order. Only an operator's act leads back to an earlier one, apart from those in `PLANNED`."""

    ARMING = 0
    ENGAGING = 1  # armed, and waiting for Offboard
    CLIMBING = 2
    DESCENDING = 3  # back down the take-off column, in place of all up to the hand-over
    RESUMING = 4  # in Hold, and waiting for Offboard after an operator's act
    NAVIGATING = 5
    RETURNING = 6  # home, along the flown path
    TURNING_BACK = 7  # along the flown path, to where the odometry was good
    SEEKING_GROUND = 8
    BRAKING = 9
    HANDING_OVER = 10
    WATCHING = 11  # from here on, neither a setpoint nor a command is sent
    AWAITING_OPERATOR = 12  # PX4 holds
    DONE = 13


# The phases in which the planning process leads.
PLANNED = (Phase.NAVIGATING, Phase.RETURNING, Phase.TURNING_BACK, Phase.SEEKING_GROUND)
