"""A pool of Ray actors, with one job each. It follows the cluster's size, and replaces workers that fail or grow."""

import queue
import sys
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any, Generic

import ray

from nprim_dashboards.catalogue import Metrics
from nprim_orchestrator.cluster import worker
from nprim_orchestrator.cluster.deaths import Deaths, Place
from nprim_orchestrator.cluster.nodes import Nodes
from nprim_orchestrator.cluster.request import Request
from nprim_orchestrator.cluster.runner import ATTEMPTS, START_TIMEOUT_S, Job, Lost, Output, Runner, cause_of
from nprim_sim_workers.core.release import release

_REVIEW_S = 1.0  # between checks of the cluster's size and the workers' heartbeats
_HEARTBEATS_PER_PATIENCE = 4  # so that one late answer does not count as a hang

ray.cloudpickle.register_pickle_by_value(worker)


@dataclass(eq=False)
class _WorkerHandle(Generic[Job]):
    """The driver's record of one Ray actor."""

    actor: Any
    created_s: float = field(default_factory=time.monotonic)
    place: Place | None = None  # until Ray has placed it
    is_ready: bool = False
    attempt: tuple[Job, int] | None = None  # the job that it holds, and how often that has been tried
    progressed_s: float = 0.0  # when it last showed progress
    asked_s: float = 0.0
    beats: int = -1

    @property
    def node(self) -> str | None:
        return self.place.node if self.place else None


class Pool(Generic[Job, Output]):
    """Runs jobs on Ray. A job whose worker dies, hangs or raises is tried again on another."""

    def __init__(
        self, runner: Runner[Job, Output], request: Request, metrics: Metrics, modules: frozenset[str] | None = None
    ) -> None:
        """A node must have the same code in `modules`, those that the jobs run; without them, in all."""
        self._request, self._metrics = request, metrics
        self._runner, self._code = ray.put(ray.cloudpickle.dumps(runner)), (release(modules), modules)
        memory_gib = (request.worker.memory_gib or runner.memory_gib) if request.address else 0
        self._needs = {"num_cpus": request.worker.cpus, "num_gpus": request.worker.gpus, "memory": memory_gib * 2**30}
        self._actor_class: Any = ray.remote(concurrency_groups={"heartbeat": 1})(worker.Worker)  # type: ignore[call-overload]
        self._handles: set[_WorkerHandle[Job]] = set()
        self._idle: list[_WorkerHandle[Job]] = []
        self._busy = 0
        needs = f"{request.worker.cpus:g} CPU, {request.worker.gpus:g} GPU and {memory_gib:g} GiB free"
        labels = [f"{name} = {value}" for name, value in request.worker.labels.items()]
        self._nodes = Nodes(bool(request.address), ", and ".join([needs, *labels]), metrics)
        self._deaths = Deaths(is_private=not request.address)
        self._replies: queue.SimpleQueue[tuple[_WorkerHandle[Job], Callable[..., None], Future[Any]]] = (
            queue.SimpleQueue()
        )
        self._retries: deque[tuple[Job, int]] = deque()
        self._finished: list[tuple[Job, Output | Lost]] = []

    def map(self, jobs: Iterator[Job], max_workers: int = sys.maxsize) -> Iterator[list[tuple[Job, Output | Lost]]]:
        """Outputs as they finish, several at once if the caller falls behind.

        Jobs are drawn only as workers come free, so there may be endlessly many, and each worker has one in flight.
        """
        upcoming, review_s = next(jobs, None), 0.0
        try:
            while True:
                while self._idle and (self._retries or upcoming is not None):
                    if self._retries:
                        self._assign(*self._retries.popleft())
                    elif upcoming is not None:
                        self._assign(upcoming, 1)
                        upcoming = next(jobs, None)
                if self._finished:
                    finished, self._finished = self._finished, []
                    yield finished
                has_work = upcoming is not None or bool(self._retries)
                if not (has_work or self._busy):
                    return
                self._take_replies()
                if time.monotonic() >= review_s:
                    self._check_heartbeats()
                    self._resize(max_workers if upcoming is not None else self._busy + len(self._retries))
                    review_s = time.monotonic() + _REVIEW_S
        finally:
            for handle in list(self._handles):
                self._stop_worker(handle)
            self._metrics.workers.set(0)

    def _call(self, handle: _WorkerHandle[Job], reference: Any, then: Callable[..., None]) -> None:
        reference.future().add_done_callback(lambda reply: self._replies.put((handle, then, reply)))

    def _take_replies(self) -> None:
        try:
            replies = [self._replies.get(timeout=_REVIEW_S / 4)]
        except queue.Empty:
            return
        for handle, then, reply in replies + [self._replies.get() for _ in range(self._replies.qsize())]:
            if handle in self._handles and (error := reply.exception()):
                if isinstance(error, ray.exceptions.RayTaskError):
                    self._fail(handle, cause_of(error.cause))
                else:
                    self._fail_with_log(handle, f"the worker died ({type(error).__name__})")
            elif handle in self._handles:
                then(handle, reply.result())
        self._metrics.workers.set(len(self._idle) + self._busy)

    def _resize(self, max_workers: int) -> None:
        """On a cluster it asks for a quarter more than there is room for, which is what makes an autoscaler grow it."""
        nodes = [node for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU")]
        unfit = self._nodes.unfit
        fit = [node for node in nodes if node["NodeID"] not in unfit]
        are_all_unfit = bool(nodes) and not fit
        lack = unfit[nodes[0]["NodeID"]] if are_all_unfit and not (self._busy or self._idle) else None
        self._nodes.check_waiting(any(handle.node for handle in self._handles), lack)
        if are_all_unfit and not self._request.address:
            max_workers = min(max_workers, len(self._handles))
        capacity = int(sum(node["Resources"]["CPU"] // self._request.worker.cpus for node in fit))
        wanted = min(max_workers, self._request.workers or capacity + 1 + capacity // 4)
        elsewhere = {"ray.io/node-id": f"!in({','.join(unfit)})"} if unfit else {}
        for _ in range(wanted - len(self._handles)):
            placed = self._actor_class.options(label_selector=self._request.worker.labels | elsewhere, **self._needs)
            self._handles.add(handle := _WorkerHandle[Job](placed.remote()))
            self._call(handle, handle.actor.locate.remote(), self._on_placed)
        spare = sorted((handle for handle in self._handles if not handle.attempt), key=lambda handle: handle.is_ready)
        for handle in spare[
            : max(len(self._handles) - max_workers, 0)
        ]:  # so that a cluster can shrink while the last jobs finish
            self._stop_worker(handle)

    def _on_placed(self, handle: _WorkerHandle[Job], place: tuple[Any, ...]) -> None:
        handle.place, handle.progressed_s = Place(*place), time.monotonic()
        self._call(handle, handle.actor.start.remote(*self._code, self._runner), self._on_started)

    def _on_started(self, handle: _WorkerHandle[Job], lack: str | None) -> None:
        if lack is None:
            handle.is_ready = True
            self._nodes.note_start(handle.node)
            self._idle.append(handle)
        else:
            self._nodes.exclude(handle.node or "", lack)
            self._stop_worker(handle)

    def _assign(self, job: Job, number: int) -> None:
        handle = self._idle.pop()
        handle.attempt, self._busy = (job, number), self._busy + 1
        handle.progressed_s = handle.asked_s = time.monotonic()
        self._call(handle, handle.actor.run.remote(job), self._on_done)

    def _on_done(self, handle: _WorkerHandle[Job], reply: tuple[Output, bool]) -> None:
        assert handle.attempt is not None
        output, is_overgrown = reply
        self._finished.append((handle.attempt[0], output))
        handle.attempt, self._busy = None, self._busy - 1
        self._idle.append(handle)
        if is_overgrown:
            self._metrics.workers_recycled.inc()
            self._stop_worker(handle)

    def _check_heartbeats(self) -> None:
        """Time counts only while it is asking, so a driver that was itself held up blames no worker."""
        now_s, patience_s = time.monotonic(), self._request.worker.patience_s
        for handle in list(self._handles):
            if handle.attempt and handle.asked_s - handle.progressed_s > patience_s:
                self._fail_with_log(handle, f"the worker hung for {patience_s:g} s")
            elif handle.attempt and (since_s := now_s - handle.asked_s) > (
                period_s := patience_s / _HEARTBEATS_PER_PATIENCE
            ):
                handle.asked_s, handle.progressed_s = now_s, handle.progressed_s + since_s - period_s
                self._call(
                    handle, handle.actor.heartbeat.options(concurrency_group="heartbeat").remote(), self._on_heartbeat
                )
            elif handle.node and not handle.is_ready and now_s - handle.progressed_s > START_TIMEOUT_S:
                self._fail_with_log(handle, f"the worker did not start in {START_TIMEOUT_S:g} s")

    def _on_heartbeat(self, handle: _WorkerHandle[Job], beats: int) -> None:
        if beats != handle.beats:
            handle.beats, handle.progressed_s = beats, time.monotonic()

    def _fail_with_log(self, handle: _WorkerHandle[Job], cause: str) -> None:
        """The worker failed without saying why, so the user is shown its log."""
        if handle.place:
            self._deaths.report(handle.place, cause)
        self._fail(handle, cause)

    def _fail(self, handle: _WorkerHandle[Job], cause: str) -> None:
        self._metrics.worker_failures.inc()
        self._stop_worker(handle)
        if handle.attempt:
            (job, number), self._busy = handle.attempt, self._busy - 1
            if number < ATTEMPTS:
                self._retries.append((job, number + 1))
            else:
                self._finished.append((job, Lost(cause)))
        elif not handle.is_ready:
            self._nodes.note_failed_start(handle.node, handle.created_s, cause)

    def _stop_worker(self, handle: _WorkerHandle[Job]) -> None:
        self._handles.remove(handle)
        if handle in self._idle:
            self._idle.remove(handle)
        ray.kill(handle.actor)
