"""`nprim.fly`: one simulated flight. Nothing here can reach an aircraft."""

import os
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from nprim_flight.control.timed_trajectory import TimedTrajectory
from nprim_flight.core.airframe import ATTITUDE_WXYZ, POSITION_XYZ, VELOCITY_XYZ
from nprim_models.core.geometry import Array
from nprim_models.errors import InputError
from nprim_models.policies.torchscript import one_thread
from nprim_models.scan import Scan
from nprim_orchestrator.api.arguments import PathLike, as_name
from nprim_orchestrator.api.trial import one_trial
from nprim_orchestrator.campaigns.aircraft import AircraftLike
from nprim_sim_workers.core.time_step import STEP_S
from nprim_sim_workers.env import flight as episode
from nprim_sim_workers.jobs.benchmark import Benchmarker
from nprim_sim_workers.jobs.trial import EpisodeSpec


@dataclass(frozen=True, eq=False)
class Flight:
    """One simulated flight, as the judge saw it. The arrays have a row for every 5 ms, in the scenario's frame."""

    outcome: str  # success, collision, stuck, timeout, out_of_bounds or planner_error
    detail: str  # the cause, where the outcome alone does not give it
    time_s: float  # how long it lasted
    length_m: float  # flown, plus the straight distance that was left
    measures: dict[str, Any] = field(repr=False)  # all that a row of a benchmark measures, by column
    times_s: Array = field(repr=False)  # (n,)
    position_m: Array = field(repr=False)  # (n, 3)
    reference_m: Array = field(repr=False)  # (n, 3): where it was meant to be
    velocity_mps: Array = field(repr=False)  # (n, 3)
    attitude_wxyz: Array = field(repr=False)  # (n, 4)


def fly(
    planner: PathLike | type = "neural-primitive",
    scenario: PathLike = "dense",
    *,
    seed: int = 0,
    speed_mps: float | None = None,
    guard: str | None = None,
    guarded: bool | PathLike | type | Sequence[PathLike | type] | None = None,
    sim: str | None = None,
    preset: str | None = None,
    aircraft: AircraftLike | None = None,
    config: PathLike | None = None,
    **settings: Any,
) -> Flight:
    """Fly one simulated flight in this process. It starts no Ray, writes no file and never touches an aircraft.

    Args:
        planner: A built-in name, a policy file, `module:Class`, or your planner's class itself. A class runs in this
            process, so it may be defined in a notebook, and breakpoints work. If its `plan` raises, the traceback is
            logged and the flight ends in `planner_error`.
        scenario: A built-in name, a scenario file, a scan or `module:Name`.
        seed: The world, as in the `seed` column of a benchmark. The same seed gives that row's flight.
        speed_mps: The speed limit. Default: 4.
        guard: The safety filter of a policy: `full` (the default), `check` or `off`.
        guarded: True puts any other planner behind that guard too. Names work as in `bench`.
        sim: `native` (the default), `gazebo` or `isaac`.
        preset: `paper` (the default), or `field`: a 1.8 kg aircraft with a Mid-360, flown through PX4.
        aircraft: An aircraft file, or a dict of its keys. Other arguments win over it.
        config: A campaign file with further settings. Arguments win over it.
        **settings: Any key of that file, with a dict for a table. Use `worlds="tuning"` while you tune a planner.

    Returns:
        The flight. One that fails is returned too, with its outcome.

    Raises:
        InputError: A setting or a file is wrong, or the simulator is not installed.
    """
    if isinstance(seed, bool) or not isinstance(seed, int | np.integer) or seed < 0:
        raise InputError(f"seed must be a whole number of at least 0, and is {seed!r}")
    name, named = _name_of(planner), [guarded] if isinstance(guarded, type | str | os.PathLike) else guarded
    named = [planner] * named if isinstance(named, bool) else named
    classes = {str(_name_of(one)): one for one in (*(named or ()), planner) if isinstance(one, type)}
    arguments = {
        "planners": [name],
        "guarded": None if named is None else [_name_of(one) for one in named],
        "scenarios": [as_name(scenario)],
        "speeds_mps": None if speed_mps is None else [speed_mps],
        "guard": guard,
        "simulation": {"name": sim},
        "preset": preset,
        "aircraft": aircraft,
    }
    trial, files = one_trial(fly, config, arguments, settings, classes)
    if guard not in (None, trial.guard):
        warnings.warn(f"{name} is no policy, so it flies unguarded; add guarded=True", stacklevel=2)
    runner, keeper = Benchmarker([trial], files, classes), _FlightKeeper()
    if lack := runner.lack():
        raise InputError(lack)
    runner.load()
    with one_thread():
        measures = runner.fly(EpisodeSpec(trial, int(seed)), keeper).measures
    if keeper.flight is None:  # this seed's world could not be made
        raise InputError(measures["detail"])
    states, origin = keeper.flight.states, keeper.flight.origin
    return Flight(
        **{name: measures[name] for name in ("outcome", "detail", "time_s", "length_m")},
        measures=measures,
        times_s=np.arange(len(states)) * STEP_S,
        position_m=states[:, POSITION_XYZ] + origin,
        reference_m=keeper.flight.references_W + origin,
        velocity_mps=states[:, VELOCITY_XYZ],
        attitude_wxyz=states[:, ATTITUDE_WXYZ],
    )


def _name_of(planner: PathLike | type) -> PathLike:
    if isinstance(planner, type):
        return f"{planner.__module__}:{planner.__name__}"
    if hasattr(planner, "plan"):
        raise InputError(f"a planner is built anew for each flight; give the class {type(planner).__name__} itself")
    return as_name(planner)


class _FlightKeeper:
    flight: episode.Flight | None = None

    def see(self, time_s: float, scans: Sequence[Scan], timed: TimedTrajectory | None) -> None:
        """Only the end is of interest."""

    def end(self, flight: episode.Flight) -> None:
        self.flight = flight
