"""How a running command can be watched: a progress bar, and metrics for Prometheus."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from prometheus_client import push_to_gateway, write_to_textfile
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn, TimeRemainingColumn

from nprim_dashboards.catalogue import Metrics
from nprim_models.errors import InputError

_PUSH_TIMEOUT_S = 10


@contextmanager
def live_metrics(command: str, final: Path, port: int | None, host: str, pushgateway: str | None) -> Iterator[Metrics]:
    """However a job ends, if it did any work its last values go to the file `final`, and to the Pushgateway."""
    metrics = Metrics(command)
    with ExitStack() as stack:
        if port is not None:
            try:
                stack.enter_context(metrics.served(host, port))
            except OSError as error:
                raise InputError(f"cannot serve metrics on {host}:{port}: {error.strerror}") from None
        try:
            yield metrics
            metrics.finished.set(1)
        finally:
            if metrics.has_progressed:
                _leave(metrics, final, pushgateway)


def _leave(metrics: Metrics, final: Path, pushgateway: str | None) -> None:
    """The work itself is safe by now, so a failure here is only reported."""
    try:
        write_to_textfile(str(final), metrics.registry)
    except OSError as error:
        print(f"nprim: cannot write {final}: {error.strerror}", file=sys.stderr)
    if pushgateway:
        try:
            push_to_gateway(pushgateway, "nprim", metrics.registry, {"run": str(final.resolve())}, _PUSH_TIMEOUT_S)
        except (OSError, ValueError) as error:
            print(f"nprim: cannot push the metrics to {pushgateway}: {error}", file=sys.stderr)


class Bar:
    def __init__(self, progress: Progress, unit: str, total: int, done: int) -> None:
        self._progress, self._task = progress, progress.add_task(unit, total=total, completed=done)

    def show(self, done: float) -> None:
        self._progress.update(self._task, completed=done)

    def advance(self, more: float) -> None:
        self._progress.advance(self._task, more)


@contextmanager
def progress_bar(unit: str, total: int, done: int) -> Iterator[Bar]:
    columns = (TextColumn(unit), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn(), TimeRemainingColumn())
    with Progress(*columns, console=Console(stderr=True), refresh_per_second=2, speed_estimate_period=120) as progress:
        yield Bar(progress, unit, total, done)
