"""The process that holds a user's planner. It answers each request with a result, or with an error to raise."""

import dataclasses
import sys
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from nprim_flight.mapping.local_map import LocalMap
from nprim_flight.navigation.user_planner import UserPlanner
from nprim_models.core.plugins import load_plugin
from nprim_models.errors import NoWayForward, NprimError
from nprim_models.planners.protocol import Briefing, Gaze, Observation
from nprim_models.scan import Sensor
from nprim_models.trajectory import Trajectory


class _PlannerServer:
    """The planner of one flight, with a map of its own, since the navigator's is too large to send."""

    def __init__(self, name: str, briefing: Briefing, sensor: Sensor, is_guarded: bool) -> None:
        self._planner = UserPlanner(load_plugin(name, Path(), "planner"), briefing, sensor, is_guarded)
        self._surroundings, self._stages = LocalMap(briefing.radius_m, briefing.stages), briefing.stages

    @property
    def gaze(self) -> Gaze | None:
        return getattr(self._planner, "gaze", None)

    def plan(self, observation: Observation) -> tuple[Trajectory | None, dict[str, float], Gaze | None]:
        for scan in observation.scans:
            self._surroundings.add(scan)
        plan = self._planner.plan(dataclasses.replace(observation, surroundings=self._surroundings))
        return plan, self._stages.spent_s, self.gaze


def _serve(worker: Connection, name: str) -> None:
    """A request is either an observation, or the arguments that start a new flight."""
    while True:
        request = worker.recv()
        try:
            if not isinstance(request, Observation):
                server = _PlannerServer(name, *request)
                answer: Any = server.gaze
            else:
                answer = server.plan(request)
        except NoWayForward as error:
            answer = NoWayForward(str(error))
        except Exception as error:
            answer = NprimError(f"{type(error).__name__}: {error}")
        worker.send(answer)


if __name__ == "__main__":
    with suppress(EOFError):
        _serve(Connection(int(sys.argv[2])), sys.argv[1])
