"""`nprim fly`: a mission on a real aircraft."""

import math
import select
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from nprim_dashboards.catalogue import Metrics
from nprim_flight.drivers.px4.messages import mode_name
from nprim_flight.missions.mission import Mission, Route
from nprim_flight.onboard.acts import WORDS
from nprim_flight.onboard.program import Program, start_program
from nprim_models.errors import InputError, NprimError

_ENDINGS = {"land": "and land there, or on the nearest ground that it sees to be fit.", "hold": "and hold there."}


def fly(
    mission: Mission,
    url: str,
    planner: str,
    log: Path,
    shadow: bool,
    confirmed: bool,
    wait_s: float | None,
    metrics: Metrics,
) -> None:
    """Check the aircraft, have the arming confirmed unless it already is, and fly the mission or shadow a pilot."""
    if not (shadow or confirmed or sys.stdin.isatty()):
        raise InputError("arming must be confirmed, and there is no terminal to ask on; add --arm, or use --shadow")
    print(f"Logging to {log}. Connecting and checking; the first run also compiles, for a minute or two.", flush=True)
    with _interruptible(), start_program(mission, url, planner, log, metrics) as program:
        route = program.check(shadow)
        print(describe(mission, route), flush=True)
        if shadow:
            print("Shadowing: nothing is commanded. Ctrl-C ends it.", flush=True)
            program.shadow(route)
            fault_event = None
        else:
            print(f"{program.coast}.", flush=True)
            if not confirmed:
                _confirm(program)
            terminal = sys.stdin.fileno() if sys.stdin and sys.stdin.isatty() else None
            if terminal is not None:
                print(f"In flight, type {WORDS}.", flush=True)
            fault_event = program.fly(terminal, wait_s)
    if program.recorder.dropped:
        print(f"The log lacks {program.recorder.dropped} records: its disk was too slow, or full.")
    telemetry = program.telemetry
    ending = f"PX4 last reported {mode_name(telemetry.mode)}, {'armed' if telemetry.armed else 'disarmed'}"
    if fault_event:
        raise NprimError(f"the flight ended early: {fault_event.detail}. {ending}")
    print(f"Done. {ending}.")


@contextmanager
def _interruptible() -> Iterator[None]:
    """Turn Ctrl-C before arming into an error. From arming on it is a fault, and does not get here."""
    try:
        yield
    except KeyboardInterrupt:
        raise NprimError("interrupted; nothing was armed") from None


def describe(mission: Mission, route: Route) -> str:
    """Return the route in words, for the operator to check before arming."""
    x, y, z = route.hover_W
    lines = [f"Ready: up {mission.take_off_m:g} m, then at up to {mission.speed_mps:g} m/s to"]
    for goal, (east, north, up) in zip(mission.goals, route.goals_W, strict=True):
        distance_m, bearing_deg = math.hypot(east - x, north - y), math.degrees(math.atan2(east - x, north - y))
        height = f"{up - z + mission.take_off_m:.1f} m {'above the ground' if goal.above_ground_m else 'up'}"
        lines.append(f"  {distance_m:.0f} m away, bearing {bearing_deg % 360:03.0f}, {height}")
    return "\n".join([*lines, _ENDINGS[mission.finish]])


def _confirm(program: Program) -> None:
    print("Stand clear, with the remote control in hand. Type ARM to arm and take off: ", end="", flush=True)
    program.wait(lambda: bool(select.select([sys.stdin], [], [], 0)[0]))
    if sys.stdin.readline().strip() != "ARM":
        raise NprimError("not confirmed; nothing was armed")
