"""The Ray actor. It travels by value and imports none of ours until it starts, so any node can say it is unfit."""

import hashlib
import pickle
from importlib.util import find_spec
from pathlib import Path
from typing import Any

_PACKAGES = ("nprim_models", "nprim_flight", "nprim_sim_workers")  # all that decides a flight
_MAX_GROWTH_BYTES = 2**30  # Gazebo keeps every mesh that it has loaded


def installed_code() -> str | None:
    """A hash of the source. A version number would not tell two checkouts apart."""
    digest = hashlib.sha256()
    for package in _PACKAGES:
        if not ((spec := find_spec(package)) and spec.origin):
            return None
        for file in sorted(Path(spec.origin).parent.rglob("*.py")):
            digest.update(file.read_text(encoding="utf-8").encode())
    return digest.hexdigest()


class Worker:
    def arrive(self) -> str:
        """Its node's id, once Ray has found it room."""
        import ray

        return ray.get_runtime_context().get_node_id()

    def start(self, code: str, pickled_runner: bytes) -> str | None:
        """Why this node cannot do the work, if it cannot."""
        if (own := installed_code()) != code:
            return f"it has {'other code of' if own else 'no'} neural-primitive installed"
        self._runner = pickle.loads(pickled_runner)
        if lack := self._runner.lack():
            return lack
        self._runner.start()
        self._start_bytes = self._resident_bytes()
        return None

    def run(self, job: Any) -> tuple[Any, bool]:
        """The output, and whether this process has grown too large to keep."""
        return self._runner.run(job), self._resident_bytes() - self._start_bytes > _MAX_GROWTH_BYTES

    def pulse(self) -> int:
        """It answers on a thread of its own, while a job runs."""
        from nprim_sim_workers.pulse import PULSE

        return PULSE.beats

    @staticmethod
    def _resident_bytes() -> int:
        import psutil

        return psutil.Process().memory_info().rss
