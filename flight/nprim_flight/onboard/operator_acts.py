"""Decides on each act of the operator, and answers it."""

from collections.abc import Callable

from nprim_flight.drivers.px4.messages import ACCEPTED, DENIED, NOT_NOW
from nprim_flight.onboard.acts import Act, Verb
from nprim_flight.onboard.faults import Fault, Notice
from nprim_flight.onboard.itinerary import Task
from nprim_flight.onboard.phases import PLANNED, Phase
from nprim_flight.onboard.supervisor import Supervisor
from nprim_models.errors import InputError

_AT_REST_MPS = 0.5  # the aircraft is taken back from Hold only below this speed, which gusts do not keep it above
_TASKS = {Verb.RETURN: Task.HOME, Verb.LAND: Task.LANDING}


def answer(now_s: float, read: Callable[[], Act], supervisor: Supervisor | None) -> tuple[int, Notice]:
    """Carry out an act if it can be done now. A refused act is forgotten, and never carried out later.

    Args:
        now_s: The time.
        read: Returns the act, or raises `InputError`.
        supervisor: The flight, once it has begun.

    Returns:
        The MAV_RESULT, and the same in words.
    """
    try:
        act = read()
        if supervisor is None:
            return NOT_NOW, Notice("refusal", f"Refused {act}: the flight has not begun")
        if cause := _why_not_pause(supervisor) if act.verb == Verb.PAUSE else _why_not_set_off(act, supervisor):
            return NOT_NOW, Notice("refusal", f"Refused {act}: {cause}")
        if act.goal:
            supervisor.itinerary.choose_goal(act.goal)
    except InputError as error:
        return DENIED, Notice("refusal", f"Refused: {error}")
    supervisor.attendance.acted_s = now_s
    if act.verb == Verb.PAUSE:
        supervisor.pause(now_s)
    else:
        supervisor.itinerary.task = _TASKS.get(act.verb, supervisor.itinerary.task)
        supervisor.set_off(now_s)
    return ACCEPTED, Notice("operator", f"Operator: {act}")


def _why_not_pause(supervisor: Supervisor) -> str:
    if supervisor.phase == Phase.TURNING_BACK:
        return "it would drift here, and stops by itself where the odometry is good"
    if supervisor.phase in (*PLANNED, Phase.BRAKING, Phase.AWAITING_OPERATOR):
        return "the battery is low, so it must land" if supervisor.is_landing_urgently else ""
    return _busy(supervisor.phase)


def _why_not_set_off(act: Act, supervisor: Supervisor) -> str:
    phase, itinerary = supervisor.phase, supervisor.itinerary
    if phase == Phase.TURNING_BACK or phase not in (*PLANNED, Phase.AWAITING_OPERATOR):
        return _busy(phase)
    if supervisor.is_landing_urgently:
        return "the battery is low, so it must land"
    for fault_event in supervisor.present_faults():
        if not (fault_event.fault == Fault.BATTERY and act.verb == Verb.LAND):
            return fault_event.detail + "; give land" * (fault_event.fault == Fault.BATTERY)
    if act.verb == Verb.RESUME and phase != Phase.AWAITING_OPERATOR:
        return "it has not stopped"
    if act.verb == Verb.RESUME and itinerary.task == Task.MISSION and itinerary.is_finished:
        return "the mission has no goal left"
    if act.verb in (Verb.RESUME, Verb.GOAL) and supervisor.must_go_home(is_new_goal=act.verb == Verb.GOAL):
        return "the battery is needed for the way home; give return or land"
    if phase == Phase.AWAITING_OPERATOR and supervisor.speed_mps > _AT_REST_MPS:
        return "the aircraft is still moving"
    return ""


def _busy(phase: Phase) -> str:
    if phase <= Phase.DESCENDING:
        return "the take-off is not over"
    if phase >= Phase.BRAKING:
        return "it is stopping or landing; repeat this once it waits for you"
    return f"it is {phase.name.lower().replace('_', ' ')}"
