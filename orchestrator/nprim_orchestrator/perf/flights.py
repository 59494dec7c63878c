"""Timed flights through tuning worlds, in this process. It needs only what the light install has, and torch."""

from time import perf_counter
from typing import Any

import numpy as np

from nprim_models.errors import NprimError
from nprim_models.planners.protocol import Briefing, SelfPacedPlanner
from nprim_models.policies.policy import Policy
from nprim_orchestrator.campaigns.campaign import variants_of
from nprim_orchestrator.campaigns.presets import with_preset
from nprim_orchestrator.campaigns.trials import Folders, resolve
from nprim_sim_workers.backends.simulator import open_simulator
from nprim_sim_workers.core.seeds import generator
from nprim_sim_workers.env.episode import fly
from nprim_sim_workers.env.flight import Flight, Setup
from nprim_sim_workers.env.judge import Outcome
from nprim_sim_workers.jobs.planner_registry import behind_safety_layer, build_planner
from nprim_sim_workers.jobs.trial import Trial


class Timing:
    """The planning and wall times of one planner in `dense`, over all its flights so far."""

    def __init__(self, planner: str, **campaign: Any) -> None:
        resolved = resolve(
            variants_of(with_preset({"planners": [planner], "worlds": "tuning", **campaign}), "", {}), Folders()
        )
        (self._trial,) = resolved.trials
        sha256, sensor = self._trial.policy_sha256, self._trial.sensor
        self._policy = Policy(resolved.files[sha256], planner) if sha256 else None
        self.sensor = (
            "a Mid-360" if sensor.spec.view_deg else f"{sensor.columns * sensor.rows:,} rays at {sensor.rate_hz:g} Hz"
        )
        self._flights: list[Flight] = []
        self._wall_s = 0.0
        for warm_up in self._trial.warm_ups:
            self._fly(warm_up, 0)
        self._fly(self._trial, 0)

    def fly_another(self) -> None:
        began_s = perf_counter()
        self._flights.append(self._fly(self._trial, 1 + len(self._flights)))
        self._wall_s += perf_counter() - began_s

    @property
    def arrivals(self) -> str:
        return f"{sum(flight.outcome is Outcome.SUCCESS for flight in self._flights)}/{len(self._flights)}"

    def plan_ms(self, percentile: float = 50) -> float:
        return 1e3 * float(np.percentile([plan_s for flight in self._flights for plan_s in flight.plan_s], percentile))

    def scan_ms(self, percentile: float = 50) -> float:
        """All onboard work from one scan to the next."""
        return 1e3 * float(np.percentile([scan_s for flight in self._flights for scan_s in flight.scan_s], percentile))

    @property
    def planning_ms_per_s(self) -> float:
        return 1e3 * sum(flight.busy_s for flight in self._flights) / self._flown_s

    @property
    def wall_ms_per_s(self) -> float:
        """Wall time for a second of flight, including the making of the world and all simulation."""
        return 1e3 * self._wall_s / self._flown_s

    @property
    def _flown_s(self) -> float:
        return sum(flight.score.time_s for flight in self._flights)

    def _fly(self, trial: Trial, seed: int) -> Flight:
        course, rng = trial.course(seed), generator("tuning", "planner", seed)
        briefing = Briefing(trial.speed_mps, trial.vehicle.airframe.radius_m, course.fence)
        planner, guard = behind_safety_layer(trial, briefing, build_planner(trial, briefing, course, self._policy, rng))
        setup = Setup(
            course, trial.sensor, trial.vehicle, trial.speed_mps, rng, guard, isinstance(planner, SelfPacedPlanner)
        )
        flight = fly(open_simulator(trial.simulation), setup, planner)
        if flight.outcome is Outcome.PLANNER_ERROR:
            raise NprimError(f"{trial.planner} fails here: {flight.detail}")
        return flight
