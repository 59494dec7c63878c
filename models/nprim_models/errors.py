"""The project's errors, all under one root."""

from collections.abc import Iterable
from difflib import get_close_matches


class NprimError(Exception):
    """A failure whose message is enough: it is shown without a traceback."""


class InputError(NprimError):
    """The user gave something wrong: an option, a name or a file."""


class HarnessError(NprimError):
    """Our own machinery round a planner failed. The planner is not blamed, and the flight is tried again."""


class NoWayForward(NprimError):
    """Raised by a planner that gives up. The flight ends `stuck`."""


def unknown_name(kind: str, name: str, valid: Iterable[str]) -> InputError:
    choices = list(valid)
    nearest = get_close_matches(name, choices, n=1)
    hint = f" (did you mean {nearest[0]!r}?)" if nearest else ""
    return InputError(f"unknown {kind} {name!r}{hint}; choose from: {', '.join(choices)}")
