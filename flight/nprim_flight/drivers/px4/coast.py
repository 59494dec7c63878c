"""How far the aircraft coasts when PX4 stops it, in a straight line and with no regard for obstacles."""

from collections.abc import Mapping
from typing import NamedTuple

_HOLD_AHEAD_S = 0.6  # Hold and Land aim this much flight beyond the braking distance: PX4's `preproject_stop_point`
_MODE_CHANGE_S = 0.05  # from the cause to PX4's new mode and its stop point, as measured in SITL
_FAILSAFE_PERIOD_S = 0.1  # PX4 checks its failsafes ten times a second


class Coast(NamedTuple):
    """Distances in still air, from level flight at a steady speed."""

    takeover_m: float  # after the pilot selects Hold; Position mode stops sooner
    loss_m: float  # after the setpoints stop, because the program or the link has died


def predicted_coast(parameters: Mapping[str, float], speed_mps: float) -> Coast:
    """Return the coast from this speed, under PX4 parameters that pass the pre-flight check."""
    takeover_m = speed_mps * (_MODE_CHANGE_S + _HOLD_AHEAD_S) + speed_mps**2 / (2 * parameters["MPC_ACC_HOR"])
    return Coast(takeover_m, takeover_m + speed_mps * (parameters["COM_OF_LOSS_T"] + _FAILSAFE_PERIOD_S))


def describe_coast(parameters: Mapping[str, float], speed_mps: float) -> str:
    """Return the coast from this speed in words, for the operator."""
    takeover_m, loss_m = predicted_coast(parameters, speed_mps)
    distances = f"{takeover_m:.1f} m if the pilot takes over, and {loss_m:.1f} m if this program or its link dies"
    return f"PX4 avoids no obstacles as it stops: from {speed_mps:g} m/s it coasts about {distances}"
