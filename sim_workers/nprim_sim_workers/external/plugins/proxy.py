"""The worker's side of a user's planner: it starts its process, stands in for it, and gives up on it."""

import dataclasses
import os
import sys
import tempfile
import weakref
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from nprim_models.core.plugins import unpack_plugin
from nprim_models.errors import NprimError
from nprim_models.planners.protocol import Briefing, Gaze, Observation
from nprim_models.scan import Sensor
from nprim_models.trajectory import Trajectory
from nprim_sim_workers.core.processes import piped_child

_FIRST_PLAN_S = 120.0  # to import, load and compile
_PLAN_S = 10.0  # for each later plan; a planner that takes longer counts as hung


class PluginProcess:
    """The child process that runs a user's planner. It starts on first use, and serves one flight after another."""

    def __init__(self, name: str, code: bytes) -> None:
        self._name, self._code, self._resources = name, code, ExitStack()
        self._plans: int | None = None  # that the process has made; None while there is no process
        weakref.finalize(self, self._resources.close)

    def ask(self, request: tuple[Briefing, Sensor, bool] | Observation) -> Any:
        """Start a flight, or ask for a plan. A process that hangs or dies is replaced at the next request."""
        if self._plans is None:
            self._open()
        allowed_s = _PLAN_S if self._plans and isinstance(request, Observation) else _FIRST_PLAN_S
        try:
            self._pipe.send(request)
            if not self._pipe.poll(allowed_s):
                raise self._close_with_error(f"the planner gave no answer in {allowed_s:g} s")
            answer = self._pipe.recv()
        except (EOFError, ConnectionError):
            raise self._close_with_error(f"the planner's process ended with status {self._process.wait()}") from None
        self._plans = (self._plans or 0) + isinstance(request, Observation)
        if isinstance(answer, NprimError):
            raise answer
        return answer

    def _open(self) -> None:
        folder = self._resources.enter_context(tempfile.TemporaryDirectory(prefix="nprim-planner-"))
        unpack_plugin(self._code, Path(folder))
        command = [sys.executable, "-m", "nprim_sim_workers.external.plugins.server", self._name]
        self._process, self._pipe = self._resources.enter_context(piped_child(command, Path(os.devnull), cwd=folder))
        self._plans = 0

    def _close_with_error(self, cause: str) -> NprimError:
        self._resources.close()
        self._plans = None
        return NprimError(cause)


class PlannerProxy:
    """Stands in for a user's planner for one flight, and passes each observation to its process."""

    def __init__(self, process: PluginProcess, briefing: Briefing, sensor: Sensor, is_guarded: bool) -> None:
        self.sensor = sensor
        self._process, self._stages = process, briefing.stages
        self._failure: NprimError | None = None
        try:
            if isinstance(gaze := process.ask((briefing, sensor, is_guarded)), Gaze):
                self.gaze = gaze
        except NprimError as error:
            self._failure = error  # raised in flight, where it is judged

    def plan(self, observation: Observation) -> Trajectory | None:
        if self._failure:
            raise self._failure
        without_map: Any = {"surroundings": None}  # the other process keeps its own
        trajectory, spent_s, gaze = self._process.ask(dataclasses.replace(observation, **without_map))
        self._stages.spent_s.update(spent_s)
        if isinstance(gaze, Gaze):
            self.gaze = gaze
        return trajectory
