"""The project's errors, all under one root."""

import re
from collections.abc import Iterable
from difflib import get_close_matches

MAX_ECHOED = 100  # characters of a value that a message repeats: a SHA-256 fits, and so does a dotted key


class NprimError(Exception):
    """A failure whose message is enough: it is shown without a traceback."""


class InputError(NprimError):
    """The user gave something wrong: an option, a name or a file."""


class HarnessError(NprimError):
    """Our own machinery round a planner failed. The planner is not blamed, and the flight is tried again."""


class NoWayForward(NprimError):
    """Raised by a planner that gives up. The flight ends `stuck`."""


def shortened(text: str, most: int = MAX_ECHOED) -> str:
    """With its middle left out, if it has more than `most` characters."""
    return text if len(text) <= most else f"{text[: most // 2]}...{text[-most // 2 :]}"


def unknown_name(kind: str, name: str, valid: Iterable[str]) -> InputError:
    name, choices = shortened(name), list(valid)
    completions = [choice for choice in choices if _completes(choice, name)]
    nearest = get_close_matches(name, completions, n=1, cutoff=0) or get_close_matches(name, choices, n=1)
    hint = f" (did you mean {nearest[0]!r}?)" if nearest else ""
    return InputError(f"unknown {kind} {name!r}{hint}; choose from: {', '.join(choices)}")


def _completes(choice: str, name: str) -> bool:
    """Whether each word of the name begins a word of the choice, as when a unit or a plural was left out."""
    typed, whole = (re.findall(r"[a-z\d]+", text.lower()) for text in (name, choice))
    return bool(typed) and all(any(word.startswith(start) or f"{word}s" == start for word in whole) for start in typed)
