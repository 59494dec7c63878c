"""One run against another: what changed, and whether by more than chance."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from nprim_orchestrator.reporting.statistics import LEVEL, holm, paired_test, rates_test, shift_test
from nprim_orchestrator.reporting.summary import Summary, by_setting, on_same_worlds
from nprim_orchestrator.reporting.tables import Cells

_NOTABLE = 0.02  # of a length or a time: enough worlds make any difference significant


@dataclass(frozen=True)
class Change:
    setting: str
    name: str
    measure: str
    worlds: str
    before: float
    after: float
    p_value: float

    @property
    def verdict(self) -> str:
        is_rate = self.measure == "success"
        if self.p_value >= LEVEL or (not is_rate and abs(self.after - self.before) < _NOTABLE * self.before):
            return ""
        return "regression" if (self.after < self.before) == is_rate else "better"

    @property
    def cells(self) -> Cells:
        figures = {"before": f"{self.before:.3f}", "after": f"{self.after:.3f}", "p": f"{self.p_value:.2g}"}
        names = {"setting": self.setting, "planner": self.name, "measure": self.measure, "worlds": self.worlds}
        return names | figures | {"verdict": self.verdict}


def compare(before: Sequence[Summary], after: Sequence[Summary]) -> tuple[list[Change], list[str]]:
    """The changes, with p corrected over all of them, and what `before` has that was not flown again.

    Lines match by setting and name. Where that leaves one line on each side, as with a renamed policy, those match.
    """
    changes, alone, later = [], [], by_setting(after)
    for setting, lines in by_setting(before).items():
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


def _changes(setting: str, old: Summary, new: Summary) -> list[Change]:
    name = old.name if old.name == new.name else f"{old.name}, then {new.name}"
    shared = on_same_worlds(old, new)
    enough = min(len(old.seeds), len(new.seeds)) / 2
    if are_paired := old.trial.scenario == new.trial.scenario and len(shared[0].seeds) >= enough:
        old, new = shared
    worlds = f"the same {len(old.seeds)}" if are_paired else f"{len(old.seeds)} and {len(new.seeds)} others"
    p_value = paired_test(old.won, new.won).p_value if are_paired else rates_test(old.won, new.won)
    changes = [Change(setting, name, "success", worlds, old.won.mean(), new.won.mean(), p_value)]
    won_old, won_new = (old.won & new.won,) * 2 if are_paired else (old.won, new.won)
    if not (won_old.any() and won_new.any()):
        return changes
    for measure in ("length_m", "time_s"):
        first, second = old.measures[measure][won_old], new.measures[measure][won_new]
        means = first.mean(dtype=float), second.mean(dtype=float)
        changes.append(Change(setting, name, measure, worlds, *means, shift_test(first, second, are_paired)))
    return changes
