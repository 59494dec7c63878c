"""Fly each collision with a mover in a results folder again, and sort them by cause.

python examples/studies/mover_collisions.py DIR
"""

import sys
from collections import Counter
from pathlib import Path

import numpy as np
import torch

from nprim_orchestrator.stores.results import open_results
from nprim_sim_workers.env.flight import Flight
from nprim_sim_workers.env.recording import Recording
from nprim_sim_workers.env.track_history import CENTRE, RADIUS, held_at
from nprim_sim_workers.jobs.benchmark import Benchmarker
from nprim_sim_workers.jobs.trial import EpisodeSpec
from nprim_sim_workers.worlds.movers import Movers

BEFORE_S = np.linspace(0.9, 0.3, 7)  # the collision: the time in which it could still have been avoided
TRACKED_M = 0.25  # beyond a track's radius, within which it counts as the mover's
TRACKED_SHARE = 0.75  # of that time, for which the mover must have had a track
ABRUPT_MPS = 1.0  # a change of its velocity in the last 0.9 s


def cause_of(flight: Flight, movers: Movers) -> str:
    end_s, position = flight.score.time_s, flight.states[-1, :3]
    outside_m = np.maximum(np.abs(movers.centres_at(end_s) - position) - movers.half_sizes_m, 0)
    hit, tracked = np.linalg.norm(outside_m, axis=1).argmin(), []
    for time_s in end_s - BEFORE_S:
        rows = held_at(flight.tracks, time_s)
        apart_m = np.linalg.norm((rows[:, CENTRE] - movers.centres_at(time_s)[hit])[:, :2], axis=1)
        tracked.append((apart_m < rows[:, RADIUS] + TRACKED_M).any())
    if np.linalg.norm(movers.velocities_at(end_s)[hit] - movers.velocities_at(end_s - BEFORE_S[0])[hit]) > ABRUPT_MPS:
        return "changed course"
    return "tracked, but not escaped" if np.mean(tracked) > TRACKED_SHARE else "not tracked in time"


def main(folder: Path) -> None:
    torch.set_num_threads(1)
    with open_results(folder, create=False) as store:
        for trial in store.trials():
            files, causes = store.files(trial), Counter[str]()
            runner = Benchmarker([trial], files)
            runner.load()
            for row in store.rows(trial):
                if row.get("hit") == "moving":
                    again = runner.fly(EpisodeSpec(trial, row["seed"]), recording := Recording()).measures
                    movers = trial.course(row["seed"], files).world.movers
                    is_same = again["time_s"] == row["time_s"]
                    causes[cause_of(recording.flight, movers) if is_same else "flies differently now"] += 1
            print(trial.planner, trial.scenario_name, f"{trial.speed_mps:g} m/s:", dict(causes))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
