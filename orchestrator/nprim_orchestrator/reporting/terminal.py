"""The table, for a terminal."""

from collections.abc import Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from nprim_orchestrator.reporting.summary import Summary, by_setting

_HEADINGS = (
    "planner",
    "guard",
    "success",
    "rate (95 % interval)",
    "failures",
    "length m",
    "time s",
    "plan ms",
    "rejected",
)


def print_table(summaries: Sequence[Summary]) -> None:
    console = Console(width=1000)  # a long line may wrap; a figure must never be cut short to fit
    for setting, lines in by_setting(summaries).items():
        table = Table(*_HEADINGS, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
        for line in lines:
            table.add_row(*(Text(line.cells[heading]) for heading in _HEADINGS))
        console.print(Text(f"\n{setting}", "bold"), table)
    console.print()
