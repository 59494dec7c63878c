"""An operator's acts, as words at the terminal and as MAVLink commands from a ground station."""

from collections.abc import Mapping
from enum import IntEnum
from typing import Any, NamedTuple

from nprim_flight.drivers.px4.messages import Message, command
from nprim_flight.missions.mission import Goal
from nprim_models.core.settings import parse
from nprim_models.errors import InputError, shortened

ACT_COMMAND = 31010  # MAV_CMD_USER_1, which MAVLink leaves to each system
WORDS = "pause, resume, return, land, or goal EAST NORTH UP [ground]"
_ABOVE_GROUND = "ground"  # after a goal's height: it is above the terrain


class Verb(IntEnum):
    """What an operator can ask for. The number is the command's first parameter."""

    PAUSE = 1
    RESUME = 2
    RETURN = 3
    LAND = 4
    GOAL = 5


class Act(NamedTuple):
    """One request of the operator."""

    verb: Verb
    goal: Goal | None = None  # in metres from the take-off point

    def __str__(self) -> str:
        if not self.goal:
            return self.verb.name.lower()
        numbers = " ".join(f"{value:g}" for value in self.goal.offset_m(None))
        return f"goal {numbers}" + f" {_ABOVE_GROUND}" * bool(self.goal.above_ground_m)

    @property
    def message(self) -> Message:
        """The command that a ground station sends for it."""
        place = (*self.goal.offset_m(None), bool(self.goal.above_ground_m)) if self.goal else ()
        return command(ACT_COMMAND, self.verb, *place)


def act_from_words(line: str) -> Act:
    """Read a typed act, or raise `InputError`."""
    first, *rest = line.lower().split() or [""]
    verb, is_above_ground = Verb.__members__.get(first.upper()), rest[-1:] == [_ABOVE_GROUND]
    if verb is None or (rest and verb != Verb.GOAL):
        raise InputError(f"{shortened(line.strip())!r} is no act; give {WORDS}")
    if verb != Verb.GOAL:
        return Act(verb)
    try:
        east_m, north_m, height_m = map(float, rest[: len(rest) - is_above_ground])
    except ValueError:
        raise InputError("a goal takes three numbers: metres east, north and up from the take-off point") from None
    return _goal_act(east_m, north_m, height_m, is_above_ground)


def act_from_command(fields: Mapping[str, Any]) -> Act:
    """Read the act in the fields of a COMMAND_LONG, or raise `InputError`. A NaN arrives from MAVSDK as None."""
    verb = next((verb for verb in Verb if verb == fields["param1"]), None)
    if verb is None:
        raise InputError(f"param1 is {fields['param1']}, and an act is 1 to {len(Verb)}")
    if verb != Verb.GOAL:
        return Act(verb)
    return _goal_act(fields["param2"], fields["param3"], fields["param4"], fields["param5"] == 1)


def _goal_act(east_m: float, north_m: float, height_m: float, is_above_ground: bool) -> Act:
    keys = {"east_m": east_m, "north_m": north_m, "above_ground_m" if is_above_ground else "up_m": height_m}
    return Act(Verb.GOAL, parse(Goal, keys, "the goal"))
