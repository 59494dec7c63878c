"""Tunes the default policy's rivals by coordinate search in tuning worlds: python tune_rivals.py hand-set|super"""

import sys

import numpy as np

import nprim
from nprim_models.core import overrides
from nprim_models.policies.ranker import control

FORESTS = [("dense", 4), ("thicket", 4), ("thicket", 7), ("dense", 10)]
WORLDS = 6  # of each case; every trial flies the same ones
FAILURE_S = 60.0  # the time that a failed flight counts as
# Each step offers changes to the best settings so far.
SUPER_STEPS = [
    [{"profile": "static_dense"}],
    [{"acceleration_mps2": a, "body_rate_radps": 5.0, "thrust_mps2": (3.0, 27.0)} for a in (8.0, 12.0)],
    [{"horizon_m": 12.0, "backup_line_m": 10.0}],
    [{"inflation_cells": 1}, {"cell_m": 0.07, "inflation_cells": 2}],
    [{"radius_m": 0.25}],
    [{"kept_m": 2.0}],
]


def cost(flight):
    """The logarithm of the time, with a little for the jerk and for the plans that a guard replaced."""
    row, time_s = flight.measures, flight.time_s if flight.outcome == "success" else FAILURE_S
    replaced = row["guard_interventions"] / max(row["replans"], 1)
    return np.log(time_s) + 0.03 * np.log1p(row["jerk_integral"]) + 0.3 * replaced


def search(fly, cases, best, steps):
    """Take each change that lowers the mean cost. A trial ends early once it is far behind."""
    flights = [(*case, seed) for seed in range(WORLDS) for case in cases]
    least = [cost(fly(best, *flight)) for flight in flights]
    print(f"{cases} {np.mean(least):.4f} {best}", flush=True)
    for step in steps:
        for change in step:
            trial, costs = change(best), []
            for flight in flights:
                costs.append(cost(fly(trial, *flight)))
                if len(costs) >= len(flights) / 3 and np.mean(costs) > np.mean(least[: len(costs)]) + 0.5 / len(
                    flights
                ):
                    break
            else:
                if np.mean(costs) < np.mean(least):
                    best, least = trial, costs
                    print(f"{cases} {np.mean(least):.4f} {best}", flush=True)
                    break


def fly_control(weights, scenario, speed_mps, seed):
    with overrides.attribute(control, "WEIGHTS", weights):
        return nprim.fly("hand-set", scenario, seed=seed, speed_mps=speed_mps, guarded=True, worlds="tuning")


def fly_super(settings, scenario, speed_mps, seed):
    return nprim.fly("super", scenario, seed=seed, speed_mps=speed_mps, worlds="tuning", baselines={"super": settings})


def scaling(name, factor):
    return lambda weights: weights._replace(**{name: float(f"{getattr(weights, name) * factor:.2g}")})


def setting(changes):
    return lambda settings: settings | changes


if __name__ == "__main__":
    if sys.argv[1] == "hand-set":  # one set of weights for all cases, as the policy has
        names = [name for name in control.HandSet._fields if name != "mover"]
        sizes = {name: 1.2 if name in ("fading", "comfort") else 1.8 for name in names}
        steps = [[scaling(name, size), scaling(name, 1 / size)] for name, size in sizes.items()]
        search(fly_control, FORESTS, control.WEIGHTS, 2 * steps)
    else:
        for case in [*FORESTS, ("poles", 15)]:
            search(fly_super, [case], {}, [[setting(changes) for changes in step] for step in SUPER_STEPS])
