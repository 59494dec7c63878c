"""Which of a cluster's nodes can run the work, and how long to wait for one that can."""

import sys
import time
from collections import defaultdict

from nprim_dashboards.catalogue import Metrics
from nprim_models.errors import NprimError

_FAILED_STARTS = 3  # in a row, after which a node is left out
_NOTE_S = 30.0  # without a placed worker, before the user is told what is waited for
_UNFIT_NOTE_S = 0.5  # the same, where the cause is already known
_WAITING_FOR_FIT_S = 600.0  # long enough for an autoscaler to start another kind of node


class Nodes:
    """Keeps track of the nodes on which workers cannot start, and tells the user what a run is waiting for."""

    def __init__(self, may_grow: bool, needs: str, metrics: Metrics) -> None:
        """`needs` says in words what a worker asks for."""
        self.unfit: dict[str, str] = {}  # why, by node
        self._may_grow, self._needs, self._metrics = may_grow, needs, metrics
        self._failed_starts: dict[str | None, list[float]] = defaultdict(list)  # when, by node
        self._has_started = self._has_noted = False
        self._placed_s = time.monotonic()  # when a worker was last on a node

    def exclude(self, node: str, cause: str) -> None:
        self.unfit[node] = cause
        self._metrics.unfit_nodes.set(len(self.unfit))

    def note_start(self, node: str | None) -> None:
        self._has_started = True
        self._failed_starts.pop(node, None)

    def note_failed_start(self, node: str | None, created_s: float, cause: str) -> None:
        """A node's loss takes all its workers at once, so only failures of workers started in turn count against it."""
        failures_s = self._failed_starts[node]
        if created_s > max(failures_s, default=-1.0):
            failures_s.append(time.monotonic())
        if len(failures_s) >= _FAILED_STARTS and node:
            self.exclude(node, f"workers fail to start: {cause}")
        elif len(failures_s) >= _FAILED_STARTS**2 and not self._has_started:
            raise NprimError(f"workers fail to start: {cause}")

    def check_waiting(self, is_any_placed: bool, lack: str | None) -> None:
        """`lack` is why no node can run the work, if none can. A cluster may yet get one that can."""
        if is_any_placed:
            self._placed_s, self._has_noted = time.monotonic(), False
        waited_s = time.monotonic() - self._placed_s
        if lack and (not self._may_grow or (waited_s > _WAITING_FOR_FIT_S and not self._has_started)):
            raise NprimError(f"no node can run this: {lack}")
        if waited_s > (_UNFIT_NOTE_S if lack else _NOTE_S) and not self._has_noted:
            why = f" None can run this: {lack}." if lack else ""
            print(f"Waiting for a node with {self._needs}.{why}", file=sys.stderr)
            self._has_noted = True
