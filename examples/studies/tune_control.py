"""Tunes the weights of the planner `hand-set` by random search in tuning worlds: python tune_control.py [ROUNDS]"""

import sys

import numpy as np

import nprim
from nprim_models.core import overrides
from nprim_models.policies.ranker import control

CASES = [("dense", 4), ("thicket", 4), ("thicket", 7), ("dense", 10)]
WORLDS = 6  # of each case; every set of weights flies the same ones
FAILURE_S = 60.0  # the time that a failed flight counts as


def score(weights):
    """The mean logarithm of the time, with a little for the jerk and for the plans that the guard replaced."""
    scores = []
    with overrides.attribute(control, "WEIGHTS", weights):
        for (scenario, speed_mps), seed in ((case, seed) for case in CASES for seed in range(WORLDS)):
            flight = nprim.fly("hand-set", scenario, seed=seed, speed_mps=speed_mps, guarded=True, worlds="tuning")
            row, time_s = flight.measures, flight.time_s if flight.outcome == "success" else FAILURE_S
            replaced = row["guard_interventions"] / row["replans"]
            scores.append(np.log(time_s) + 0.03 * np.log(row["jerk_integral"]) + 0.3 * replaced)
    return np.mean(scores)


if __name__ == "__main__":
    rng, best = np.random.default_rng(0), control.WEIGHTS
    least = score(best)
    print(f"{least:.4f} {best}", flush=True)
    for _ in range(int(sys.argv[1]) if sys.argv[1:] else 60):
        factors = np.exp(rng.normal(0, 0.6, len(best)) * (rng.random(len(best)) < 0.35))
        trial = control.HandSet(*(float(f"{weight:.2g}") for weight in best * factors))
        trial = trial._replace(fading=min(trial.fading, 1.0), comfort=min(trial.comfort, 0.7))
        if (value := score(trial)) < least:
            least, best = value, trial
            print(f"{least:.4f} {best}", flush=True)
