"""Checks the full guard's predicted bound against the tracking errors that followed.

    python examples/studies/error_bound.py            # simulated flights of random airframes, in tuning worlds
    python examples/studies/error_bound.py LOG.mcap…  # flight logs, from SITL or from your aircraft

At each cycle, the bound is predicted along the next second of the reference that was really flown, from what the guard
knew at that cycle. It is compared with the aircraft's estimated distance from that reference's path.
"""

import copy
import math
from collections import deque
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated, Any
from unittest import mock

import numpy as np
import typer

import nprim
from nprim_flight.log.reader import FlightLog
from nprim_flight.onboard.replay import replay
from nprim_flight.safety.error_bound import ErrorBound, bounds_m
from nprim_models.core.geometry import Array
from nprim_sim_workers.vehicle.random_airframe import random_airframe

STEP_S = 0.04  # between the compared positions
AHEAD = 25  # such steps are predicted
NEARBY = 12  # steps before and after a time: the part of the path that the aircraft is compared with
RADIUS_M = 0.22, 0.3  # of the random airframes
FLIGHTS = 20  # of each case
CASES: dict[str, dict[str, Any]] = {
    "4 m/s, calm": {"speed_mps": 4},
    "4 m/s, wind 4, gusts 1.5": {"speed_mps": 4, "wind_mps": 4, "gust_mps": 1.5},
    "4 m/s, wind 5, gusts 3": {"speed_mps": 4, "wind_mps": 5, "gust_mps": 3},
    "7 m/s, calm": {"speed_mps": 7},
    "7 m/s, wind 4, gusts 1.5": {"speed_mps": 7, "wind_mps": 4, "gust_mps": 1.5},
    "4 m/s, wind 4, gusts 1.5, px4-setpoints": {"speed_mps": 4, "wind_mps": 4, "gust_mps": 1.5, "by_setpoints": True},
}


def fly(seed: int, speed_mps: float, wind_mps: float = 0, gust_mps: float = 0, by_setpoints: bool = False) -> None:
    """Fly a random airframe through `dense`, with the wind from a random side."""
    rng = np.random.default_rng(seed)
    angle_rad = rng.uniform(0, math.tau)
    wind = [wind_mps * math.cos(angle_rad), wind_mps * math.sin(angle_rad), 0]
    vehicle = {
        "controller": "px4-setpoints" if by_setpoints else "px4-attitude",
        "airframe": random_airframe(rng, RADIUS_M),
        "conditions": {"wind_mps": wind, "gust_mps": gust_mps},
    }
    nprim.fly(scenario="dense", seed=seed, speed_mps=speed_mps, preset="field", worlds="tuning", vehicle=vehicle)


def replay_log(path: Path) -> None:
    """Run the guard again on a logged flight."""
    deque(replay(FlightLog(path), None), maxlen=0)


def compared(run_flight: Callable[[], None]) -> tuple[Array, Array]:
    """Return the bounds and the errors of a flight, each as (predictions, AHEAD)."""
    cycles, forecasts, note = [], [], ErrorBound.note

    def recording(self: ErrorBound, time_s: float, state: Array, motion: Array, ahead_s: float) -> None:
        note(self, time_s, state, motion, ahead_s)
        cycles.append([time_s, time_s + ahead_s, *state[:3], *motion[0]])
        forecasts.append(copy.deepcopy(self.forecast))

    with mock.patch.object(ErrorBound, "note", recording):
        run_flight()
    times_s, starts_s, *columns = np.array(cycles).T
    bounds, errors = [], []
    for start_s, forecast in zip(starts_s[::2], forecasts[::2], strict=True):
        at_s = start_s + STEP_S * np.arange(-NEARBY, AHEAD + NEARBY)
        if at_s[0] >= starts_s[0] and at_s[-1] <= times_s[-1]:
            flown = np.column_stack([np.interp(at_s, times_s, column) for column in columns[:3]])
            path = np.column_stack([np.interp(at_s, starts_s, column) for column in columns[3:]])
            bounds.append(bounds_m(forecast, path[NEARBY:-NEARBY], STEP_S)[0])
            errors.append(_distances_m(flown[NEARBY:-NEARBY], path))
    return np.array(bounds), np.array(errors)


def _distances_m(places: Array, path: Array) -> Array:
    steps, offsets = np.diff(path, axis=0), places[:, None] - path[:-1]
    shares = np.clip((offsets * steps).sum(axis=2) / np.maximum((steps**2).sum(axis=1), 1e-12), 0, 1)
    return np.linalg.norm(offsets - shares[..., None] * steps, axis=2).min(axis=1)


def print_row(name: str, flights: list[Callable[[], None]]) -> None:
    """Print the mean bound and error, the share of predictions that any error passed, and the most that one did."""
    bounds, errors = map(np.vstack, zip(*map(compared, flights), strict=True))
    excess_m = (errors - bounds).max(axis=1)
    cells = f"{bounds.mean():.2f}", f"{errors.mean():.3f}", f"{np.mean(excess_m > 0):.1%}", f"{excess_m.max():.3f}"
    print("|", " | ".join([name, str(len(flights)), *cells]), "|", flush=True)


def main(logs: Annotated[list[Path] | None, typer.Argument(exists=True)] = None) -> None:
    """Print one row for the logs, or one for each simulated case."""
    print("| Case | Flights | Mean bound m | Mean error m | Exceeded | By at most m |\n|---|---|---|---|---|---|")
    if logs:
        print_row("Logs", [partial(replay_log, path) for path in logs])
    else:
        for name, case in CASES.items():
            print_row(name, [partial(fly, seed, **case) for seed in range(FLIGHTS)])


if __name__ == "__main__":
    typer.run(main)
