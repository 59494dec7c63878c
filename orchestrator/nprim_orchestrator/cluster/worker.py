"""A worker, as a Ray actor or a local process.

Ray sends the class by value, and it imports none of our code until it starts, so a node that lacks it can say so.
"""

import gc
import pickle
import socket
from typing import Any

_NEVER = 10**9  # young collections before a full one
_MAX_GROWTH_BYTES = 2**30  # Gazebo keeps every mesh that it has loaded


class Worker:
    def locate(self) -> tuple[str, str, tuple[str, str]]:
        """The fields of its `Place`, once Ray has found it room."""
        import ray

        context = ray.get_runtime_context()
        logs = context.worker.get_out_file_path(), context.worker.get_err_file_path()
        return context.get_node_id(), socket.gethostname(), logs

    def start(self, wanted: str, modules: frozenset[str] | None, pickled_runner: bytes) -> str | None:
        """Why this node cannot do the work, if it cannot."""
        usual = gc.get_threshold()
        gc.set_threshold(
            *usual[:2], _NEVER
        )  # full collections would take a fifth of the time to load, and find nothing
        try:
            from nprim_sim_workers.core.release import release
        except ImportError:
            return "neural-primitive is not installed"
        try:
            found = release(modules)
        except (KeyError, TypeError):  # a release that lacks one of them, or hashes only its whole source
            found = release()
        if found != wanted:
            return f"neural-primitive is {found} there, and {wanted} here"
        self._runner = pickle.loads(pickled_runner)
        if lack := self._runner.lack():
            return lack
        self._runner.start()
        gc.freeze()  # or a full collection walks all of torch for 0.1 s, in the middle of some timed plan
        gc.set_threshold(*usual)
        self._start_bytes = self._resident_bytes()
        return None

    def run(self, job: Any) -> tuple[Any, bool]:
        """The output, and whether this process has grown too large to keep."""
        return self._runner.run(job), self._resident_bytes() - self._start_bytes > _MAX_GROWTH_BYTES

    def heartbeat(self) -> int:
        """It answers on a thread of its own, while a job runs."""
        from nprim_sim_workers.core.heartbeat import HEARTBEAT

        return HEARTBEAT.beats

    @staticmethod
    def _resident_bytes() -> int:
        import psutil

        return psutil.Process().memory_info().rss
