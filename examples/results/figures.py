"""Reduces flights to docs/results.csv, which has a row for each line of each published campaign."""

import json
from pathlib import Path

import pandas as pd
from scipy import stats

import nprim

FILE = Path(__file__).parents[2] / "docs/results.csv"
_KEYS = ["study", "scenario", "speed_mps", "planner", "guard", "variant"]
_MEANS = [
    *("length_m", "time_s", "jerk_integral", "min_clearance_m", "mean_speed_mps", "mover_clearance_m"),
    *("tracking_rms_m", "acceleration_jump_mps2"),
]
_TOWARD_MPS = 0.1  # as in a report


def load():
    if not FILE.exists():
        return pd.DataFrame({"campaign": []})
    texts = ["study", "variant", "failures"]
    return pd.read_csv(FILE, dtype=dict.fromkeys(texts, str)).fillna(dict.fromkeys(texts, ""))


def save(name, lines, order):
    """Replace one campaign's rows, and keep the campaigns in this order."""
    kept = load()
    table = pd.concat([kept[kept.campaign.isin(set(order) - {name})], pd.DataFrame(lines)])
    table.sort_values("campaign", key=lambda names: names.map(order.index), kind="stable").to_csv(
        FILE, index=False, float_format="%.6g"
    )


def lines_of(name, folder, references):
    """Yield a campaign's figures. `references` are the folders whose flights it is paired with."""
    (release, *_) = (trial["release"] for trial in json.loads((folder / "run.json").read_bytes())["trials"])
    others = pd.concat(map(_flights, references)) if references else None
    for key, flights in _flights(folder).groupby(_KEYS, sort=False):
        arrived, failed = (flights[(flights.outcome == "success") == wanted] for wanted in (True, False))
        hits = flights[flights.hit == "moving"]
        line = {"campaign": name, "release": release, **dict(zip(_KEYS, key, strict=True))}
        line |= {"flights": len(flights), "successes": len(arrived)}
        line["failures"] = ", ".join(f"{count} {outcome}" for outcome, count in failed.outcome.value_counts().items())
        line |= arrived[_MEANS].mean().to_dict()
        line |= {"least_clearance_m": flights.min_clearance_m.min(), "peak_speed_mps": flights.peak_speed_mps.max()}
        line |= {"rejected": flights.guard_interventions.sum() / flights.replans.sum()}
        line |= {"movers_hit": len(hits), "toward": (hits.approach_mps > _TOWARD_MPS).sum()}
        yield line | (_paired(flights, others) if references else {})


def _flights(folder):
    flights = nprim.load_results(folder)
    swept = flights[[column for column in flights if "." in column]].astype(str)
    flights["variant"] = [
        " ".join(value for value in row if value not in ("nan", None) and value == value) for row in swept.to_numpy()
    ]
    return flights.assign(scenario=flights.scenario.map(lambda name: Path(name).name), study=flights.study.fillna(""))


def _paired(flights, others):
    """Our planner's figures in the same worlds. It has its full guard, unless this is a guarded planner without one."""
    first = flights.iloc[0]
    guard = "off" if first.guard == "off" and first.planner in ("hand-set", "neural-primitive") else "full"
    is_alike = (others.scenario == first.scenario) & (others.speed_mps == first.speed_mps) & (others.guard == guard)
    is_alike &= (others.study == first.study) | (first.study not in set(others.study))
    pairs = flights.merge(others[is_alike].drop_duplicates("seed"), on="seed", suffixes=("", "_ours"))
    both = pairs[(pairs.outcome == "success") & (pairs.outcome_ours == "success")]
    later_s = both.time_s - both.time_s_ours
    return {
        "paired_successes": (pairs.outcome_ours == "success").sum(),
        "paired_time_s": both.time_s_ours.mean(),
        "paired_tracking_rms_m": both.tracking_rms_m_ours.mean(),
        "later_s": later_s.mean(),
        "later_half_interval_s": stats.t.ppf(0.975, len(both) - 1) * later_s.sem(),
    }
