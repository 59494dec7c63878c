"""Notices that the pilot or a failsafe has taken the aircraft."""

from nprim_flight.drivers.px4.messages import Mode, mode_name
from nprim_flight.drivers.px4.telemetry import Telemetry
from nprim_flight.onboard.faults import Fault, FaultEvent
from nprim_flight.onboard.phases import Phase

_CHOSEN = {  # the modes that the program may have asked for; in any other phase, only Offboard
    Phase.ENGAGING: (Mode.HOLD, Mode.OFFBOARD),
    Phase.RESUMING: (Mode.HOLD, Mode.OFFBOARD),
    Phase.AWAITING_OPERATOR: (Mode.HOLD,),
}
_IN_HOLD = (Phase.RESUMING, Phase.AWAITING_OPERATOR)


class ModeWatch:
    """Compares PX4's mode with the one that each phase expects."""

    def __init__(self, telemetry: Telemetry) -> None:
        self._telemetry, self._first_mode = telemetry, telemetry.intended_mode

    def fault_event(self, phase: Phase) -> FaultEvent | None:
        """Return the fault if the aircraft is no longer ours. Call it in every cycle."""
        if phase in (Phase.WATCHING, Phase.DONE):
            return None
        mode, intended = self._telemetry.mode, self._telemetry.intended_mode
        self._first_mode = Mode.HOLD if intended == Mode.HOLD else self._first_mode
        ours = (self._first_mode, Mode.HOLD) if phase == Phase.ARMING else _CHOSEN.get(phase, (Mode.OFFBOARD,))
        if intended not in ours:
            return FaultEvent(Fault.PILOT, f"the pilot or the ground station chose {mode_name(intended)}")
        if phase >= Phase.ENGAGING and not self._telemetry.armed:
            return FaultEvent(Fault.FAILSAFE, "PX4 disarmed")
        if phase >= Phase.CLIMBING and mode != (Mode.HOLD if phase in _IN_HOLD else Mode.OFFBOARD):
            return FaultEvent(Fault.FAILSAFE, f"PX4 went to {mode_name(mode)}")
        return None
