"""`nprim replay`: a flight log through the navigator again."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from nprim_flight.log.program_hash import program_sha256
from nprim_flight.log.reader import FlightLog
from nprim_flight.log.topics import GAP, SETUP, STATUS
from nprim_flight.onboard.planners import OnboardPlanner, load_planner
from nprim_flight.onboard.replay import Comparison, replay
from nprim_models.core.plugins import is_plugin_name

_SAME_M = 0.01  # trajectories nearer than this count as the same
_MAX_LINES = 20  # of differences that are listed
_HASH_KEYS = ("policy_sha256", "code_sha256")  # in the log's setup record, which has one of them


def replay_log(path: Path, name: str | None, planner: OnboardPlanner | None = None) -> None:
    """Print where the navigator and a planner differ from a flight log.

    Args:
        path: The log.
        name: The planner to load. Default: the user's planner that flew, if its module is in the working folder, or
            the shipped policy if a policy flew.
        planner: One that is already loaded, in place of the name.
    """
    planner, log = load_planner(name) if name else planner, FlightLog(path)
    last = dict(log.read(SETUP, STATUS, GAP))
    setup = last.get(SETUP, {})
    if planner is None and (name := _default_planner(setup)):
        planner = load_planner(name)
    comparisons = list(replay(log, planner))
    if not log.is_whole:
        print("The log is cut off or damaged, as after a power cut. All before that point is replayed.")
    if GAP in last:
        print("The log lacks some of the navigator's records, as its disk was too slow. That alone makes differences.")
    if status := last.get(STATUS):
        fault = f", after a fault: {status['detail']}" if status["fault"] else ""
        print(f"It ends in the phase {status['phase']}, with PX4 in {status['mode']}{fault}.")
    if setup and setup.get("program_sha256") != program_sha256():
        print("The flight program has changed since this flight. That alone can make differences, in the plans too.")
    if "code_sha256" in setup:
        print(f"It was flown by {setup['planner']}, whose code had the SHA-256 {setup['code_sha256']}.")
    if planner is None:
        print("Only the navigator is replayed. To compare that planner's plans too, name it with --policy.")
    else:
        kind, is_flown = "policy" if planner.is_policy else "planner", planner.sha256 in map(setup.get, _HASH_KEYS)
        print(f"{planner.name} is {'' if is_flown else 'not '}the {kind} that flew.")
    _show("trajectories of the navigator and its guard", [(one, one.trajectory_m) for one in comparisons])
    if planner:
        _show(f"plans of the {kind}", [(one, one.plan_m) for one in comparisons])


def _default_planner(setup: Mapping[str, Any]) -> str | None:
    """A log may come from anybody, so it can make the program import only what lies in the working folder."""
    if "code_sha256" not in setup:
        return "neural-primitive"
    top = setup["planner"].partition(":")[0].partition(".")[0]
    is_here = is_plugin_name(setup["planner"]) and (Path(f"{top}.py").is_file() or Path(top).is_dir())
    return setup["planner"] if is_here else None


def _show(what: str, distances: Sequence[tuple[Comparison, float | None]]) -> None:
    compared = [(one, apart_m) for one, apart_m in distances if apart_m is not None]
    different = [(one, apart_m) for one, apart_m in compared if apart_m > _SAME_M]
    print(f"{len(different)} of {len(compared)} {what} differ from the log by over {_SAME_M:g} m.")
    if len(different) > _MAX_LINES:
        print(f"The {_MAX_LINES} largest:")
    largest = sorted(different, key=lambda pair: -pair[1])[:_MAX_LINES]
    for one, apart_m in sorted(largest, key=lambda pair: pair[0].time_s):
        east, north, up = one.position_W
        size = f"{apart_m:.2f} m apart" if math.isfinite(apart_m) else "only one side has one"
        print(f"  {one.time_s:7.2f} s  at ({east:.1f}, {north:.1f}, {up:.1f})  {size}")
