"""Writes CSV that a spreadsheet cannot mistake for formulas."""

import csv
import io
from collections.abc import Iterable, Mapping, Sequence
from typing import Any


def to_csv(rows: Iterable[Iterable[Any]]) -> bytes:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(_inert, row) for row in rows)
    return text.getvalue().encode()


def _inert(value: Any) -> Any:
    """Quote text that starts like a formula, which a spreadsheet would run."""
    return f"'{value}" if isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r")) else value


def records_to_csv(records: Sequence[Mapping[str, Any]]) -> bytes:
    columns = dict.fromkeys(key for record in records for key in record)
    return to_csv([columns, *(map(record.get, columns) for record in records)])
