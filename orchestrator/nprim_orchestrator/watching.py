"""How a running command can be watched: a progress bar, and metrics for Prometheus."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn, TimeRemainingColumn

from nprim_dashboards.catalogue import Metrics
from nprim_models.errors import InputError


@contextmanager
def live_metrics(port: int | None) -> Iterator[Metrics]:
    metrics = Metrics()
    with ExitStack() as stack:
        if port is not None:
            try:
                stack.enter_context(metrics.served(port))
            except OSError as error:
                raise InputError(f"cannot serve metrics on port {port}: {error.strerror}") from None
        yield metrics


@contextmanager
def progress_bar(unit: str, total: int, done: int) -> Iterator[Callable[[float], None]]:
    """Yields a function that takes how much is done."""
    columns = (TextColumn(unit), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn(), TimeRemainingColumn())
    with Progress(*columns, console=Console(stderr=True), refresh_per_second=2, speed_estimate_period=120) as progress:
        task = progress.add_task(unit, total=total, completed=done)
        yield lambda done: progress.update(task, completed=done)
