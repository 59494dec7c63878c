"""Planners and settings as a paper's figures and tables name them."""

from nprim_orchestrator.reporting.summary import Summary
from nprim_sim_workers.jobs.planner_registry import sees_true_world

_PLANNERS = {
    "neural-primitive": "Neural-Primitive",
    "npe2enet": "Npe2eNet",
    "hand-set": "Hand-set cost",
    "teacher": "Teacher",
    "expert": "Expert",
    "fixed-library": "Fixed library",
    "straight": "Straight line",
    "fast": "Fast-Planner",
    "ego": "EGO-Planner",
    "super": "SUPER",
    "yopo": "Small YOPO",
    "yopo-full": "YOPO",
}
_GUARDS = {"full": "guarded", "check": "checked", "off": "unguarded"}
_UNITS = {"mps2": "m/s²", "mps": "m/s", "m": "m", "s": "s", "deg": "degrees", "hz": "Hz", "kg": "kg"}


def display_name(line: Summary, with_noise: bool = True) -> str:
    """Return a line's planner, with what a reader must know of how it flew."""
    trial = line.trial
    marks = {
        "official" if trial.build else "reimplemented": trial.baseline,
        "upper bound": sees_true_world(trial),
        _GUARDS[trial.guard]: line.guard != "-",
        f"{100 * trial.input_noise:g} % noise": with_noise and trial.input_noise,
    }
    name = _PLANNERS.get(trial.planner.removeprefix("official-") if trial.build else trial.planner, trial.planner)
    return f"{name} ({words})" if (words := ", ".join(mark for mark, is_so in marks.items() if is_so)) else name


def axis_label(key: str) -> str:
    """Return a dotted key's last part in words, with its unit: `vehicle.conditions.gust_mps` is `Gust (m/s)`."""
    *words, last = key.rpartition(".")[2].split("_")
    label = " ".join([*words, f"({_UNITS[last]})" if words and last in _UNITS else last])
    return label[:1].upper() + label[1:]
