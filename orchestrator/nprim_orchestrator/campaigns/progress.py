"""The progress bar of a long job."""

from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn, TimeRemainingColumn


class Bar:
    """One bar, which counts finished units of work."""

    def __init__(self, progress: Progress, unit: str, total: int, done: int) -> None:
        self._progress, self._task = progress, progress.add_task(unit, total=total, completed=done)

    def show(self, done: float) -> None:
        self._progress.update(self._task, completed=done)

    def advance(self, more: float) -> None:
        self._progress.advance(self._task, more)


@contextmanager
def progress_bar(unit: str, total: int, done: int, is_transient: bool = False) -> Iterator[Bar]:
    """Show a bar. A transient one leaves nothing behind, so that a refusal is still the only line."""
    columns = (TextColumn(unit), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn(), TimeRemainingColumn())
    console = Console(stderr=True)
    console.quiet = is_transient and not console.is_terminal
    with Progress(
        *columns, console=console, refresh_per_second=2, speed_estimate_period=120, transient=is_transient
    ) as progress:
        yield Bar(progress, unit, total, done)
