"""Tables, for a terminal."""

from collections.abc import Mapping, Sequence

from rich import box
from rich.console import Console
from rich.markup import escape
from rich.table import Table
from rich.text import Text


def print_table(title: str, rows: Sequence[Mapping[str, str]], headings: Sequence[str] = ()) -> None:
    headings = headings or list(rows[0])
    table = Table(*map(escape, headings), box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for row in rows:
        table.add_row(*(Text(row[heading]) for heading in headings))
    Console(width=1000).print(Text(f"\n{title}", "bold"), table)  # a long line may wrap; a figure is never cut short
