"""The process that holds a user's planner. It answers each request with a result, or with an error to raise."""

import dataclasses
import sys
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from nprim_flight.mapping.local_map import LocalMap
from nprim_models.core.plugins import load_plugin
from nprim_models.errors import NoWayForward, NprimError
from nprim_models.planners.protocol import Briefing, Observation
from nprim_models.trajectory import Piecewise, Quintic


class _PlannerServer:
    def __init__(self, name: str, briefing: Briefing) -> None:
        self.planner, self._stages = load_plugin(name, Path(), "planner")(briefing), briefing.stages
        self._surroundings = LocalMap(briefing.radius_m, briefing.stages)

    def plan(self, observation: Observation) -> tuple[Quintic | Piecewise | None, dict[str, float], Any]:
        for scan in observation.scans:
            self._surroundings.add(scan)
        found = self.planner.plan(dataclasses.replace(observation, surroundings=self._surroundings))
        is_ours = found is None or type(found) in (Quintic, Piecewise)
        return found if is_ours else Piecewise.like(found), self._stages.spent_s, getattr(self.planner, "gaze", None)


def _serve(host: Connection, name: str) -> None:
    while True:
        request = host.recv()
        try:
            if isinstance(request, Briefing):
                plugin = _PlannerServer(name, request)
                answer: Any = getattr(plugin.planner, "gaze", None)
            else:
                answer = plugin.plan(request)
        except NoWayForward as error:
            answer = NoWayForward(str(error))
        except Exception as error:
            answer = NprimError(f"{type(error).__name__}: {error}")
        host.send(answer)


if __name__ == "__main__":
    with suppress(EOFError):
        _serve(Connection(int(sys.argv[2])), sys.argv[1])
