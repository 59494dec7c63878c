"""Compares one run with another: what changed, and whether by more than chance."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from nprim_orchestrator.reporting.statistics import LEVEL, holm, paired_test, rates_test, shift_test
from nprim_orchestrator.reporting.summary import Summary, on_same_worlds
from nprim_orchestrator.reporting.tables import Cells
from nprim_orchestrator.stores.comparability import TASK, setting_changes

_NOTABLE = 0.02  # of a length or a time: enough worlds make any difference significant


@dataclass(frozen=True)
class Change:
    """One measure of one line, before and after."""

    setting: str
    name: str
    measure: str
    worlds: str
    before: float
    after: float
    p_value: float
    changed: tuple[str, ...]  # the dotted keys of the settings that differ
    too_fast: tuple[bool, bool]  # before and after

    @property
    def other_task(self) -> list[str]:
        """The changed keys that alter the task. With any, a change in a measure says nothing of the planner."""
        return [key for key in self.changed if key.startswith(TASK)]

    @property
    def verdict(self) -> str:
        if self.other_task:
            return "not comparable"
        is_rate = self.measure == "success"
        if self.p_value >= LEVEL or (not is_rate and abs(self.after - self.before) < _NOTABLE * self.before):
            return ""
        is_worse = (self.after < self.before) == is_rate
        if self.measure == "time_s" and self.too_fast[0 if is_worse else 1]:
            return f"no win: too fast {'before' if is_worse else 'after'}"
        return "regression" if is_worse else "better"

    @property
    def cells(self) -> Cells:
        figures = {"before": f"{self.before:.3f}", "after": f"{self.after:.3f}", "p": f"{self.p_value:.2g}"}
        names = {"setting": self.setting, "planner": self.name, "measure": self.measure, "worlds": self.worlds}
        marks = [when for when, is_so in zip(("before", "after"), self.too_fast, strict=True) if is_so]
        remarks = {"too fast": " and ".join(marks), "settings changed": ", ".join(self.changed)}
        return names | figures | {"verdict": self.verdict} | remarks


def compare(before: Sequence[Summary], after: Sequence[Summary]) -> tuple[list[Change], list[str]]:
    """The changes, with p corrected over all of them, and what `before` has that was not flown again.

    Lines match by setting and name. Where that leaves one line on each side, as with a renamed policy, those match.
    """
    changes, alone, later = [], [], _by_heading(after)
    for setting, lines in _by_heading(before).items():
        others = {line.name: line for line in later.get(setting, [])}
        pairs = [(line, others.pop(line.name)) for line in lines if line.name in others]
        left = [line for line in lines if all(line is not old for old, _ in pairs)]
        if len(left) == len(others) == 1:
            pairs.append((left.pop(), others.popitem()[1]))
        alone += [f"{line.name} on {setting}" for line in left]
        alone += [
            f"{len(old.seeds) - len(new.seeds):,} flights of {old.name} on {setting}"
            for old, new in pairs
            if len(new.seeds) < len(old.seeds) and np.isin(new.seeds, old.seeds).all()
        ]
        changes += [change for old, new in pairs for change in _changes(setting, old, new)]
    corrected = holm([change.p_value for change in changes])
    return [replace(change, p_value=p) for change, p in zip(changes, corrected, strict=True)], alone


def _by_heading(lines: Sequence[Summary]) -> dict[str, list[Summary]]:
    groups: dict[str, list[Summary]] = {}
    for line in lines:
        groups.setdefault(", ".join(line.setting.values()), []).append(line)
    return groups


def _changes(setting: str, old: Summary, new: Summary) -> list[Change]:
    name = old.name if old.name == new.name else f"{old.name}, then {new.name}"
    changed = tuple(key for key in setting_changes(old.trial, new.trial) if key != "planner")
    change = partial(Change, setting, name, changed=changed, too_fast=(bool(old.too_fast), bool(new.too_fast)))
    has_same_worlds = not any(key.startswith("scenario.") for key in changed)
    shared = on_same_worlds(old, new)
    enough = min(len(old.seeds), len(new.seeds)) / 2
    if are_paired := has_same_worlds and len(shared[0].seeds) >= enough:
        old, new = shared
    worlds = f"the same {len(old.seeds)}" if are_paired else f"{len(old.seeds)} and {len(new.seeds)} others"
    p_value = (
        paired_test(old.succeeded, new.succeeded).p_value if are_paired else rates_test(old.succeeded, new.succeeded)
    )
    changes = [change("success", worlds, old.succeeded.mean(), new.succeeded.mean(), p_value)]
    succeeded_old, succeeded_new = (
        (old.succeeded & new.succeeded,) * 2 if are_paired else (old.succeeded, new.succeeded)
    )
    if not (succeeded_old.any() and succeeded_new.any()):
        return changes
    for measure in ("length_m", "time_s"):
        first, second = old.measures[measure][succeeded_old], new.measures[measure][succeeded_new]
        means = first.mean(dtype=float), second.mean(dtype=float)
        changes.append(change(measure, worlds, *means, shift_test(first, second, are_paired)))
    return changes
