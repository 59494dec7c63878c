"""Tells the user of a worker that died or hung: in one line, with its log."""

import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from nprim_models.core import overrides

_MAX_REPORTED = 10  # a planner that kills every worker would fill the screen and the disk
_KEPT_BYTES = 2**20  # of the end of each stream


class Place(NamedTuple):
    """Where a worker runs."""

    node: str  # Ray's id
    host: str
    logs: tuple[str, ...]  # the files of the worker's standard output and error, on that host


class Deaths:
    """Reports the first few workers that die or hang."""

    def __init__(self, is_private: bool) -> None:
        """A private instance's logs go with it, so they are copied. A cluster's stay on its nodes."""
        self._is_private, self._count = is_private, 0

    def report(self, place: Place, cause: str) -> None:
        self._count += 1
        if self._count <= _MAX_REPORTED:
            log = _kept(place.logs) if self._is_private else f"is {place.logs[-1]} on {place.host}"
            last = " (further ones are only counted, in the metrics)" if self._count == _MAX_REPORTED else ""
            print(f"{cause[0].upper()}{cause[1:]}; its log {log}{last}", file=sys.stderr)


def _kept(logs: tuple[str, ...]) -> str:
    try:
        with tempfile.NamedTemporaryFile(prefix="nprim-worker-", suffix=".log", delete=False) as kept:
            for log in map(Path, logs):
                with log.open("rb") as file:
                    file.seek(max(0, log.stat().st_size - _KEPT_BYTES))
                    kept.write(file.read())
    except OSError as error:
        return f"could not be kept: {error.strerror}"
    return f"is {kept.name}"


@contextmanager
def without_rays_reports() -> Iterator[None]:
    """Ray prints a paragraph for each worker that dies, and has no setting against it."""
    from ray._private import worker

    show = worker.print_to_stdstream

    def show_others(data: dict[str, Any], ignore_prefix: bool) -> None:
        if not any(line.startswith("A worker died") for line in data["lines"]):
            show(data, ignore_prefix)

    with overrides.attribute(worker, "print_to_stdstream", show_others):
        yield
