"""How the tasks of a collection ended, in words."""

from collections import Counter


def outcomes_in_words(outcomes: Counter[str]) -> str:
    """Such as `37 success, 2 collision, 1 stuck`."""
    return ", ".join(f"{count:,} {name}" for name, count in sorted(outcomes.items(), key=lambda one: (-one[1], one[0])))
