"""What the PCD and PLY readers share: a text header, then a table of numbers as text or as packed records."""

import os
import warnings
from collections.abc import Iterator, Sequence
from typing import IO, NamedTuple

import numpy as np

from nprim_models.core.geometry import Array

MAX_POINTS = 60_000_000  # 1.4 GB as float64
_MAX_HEADER_LINES = 1000  # more means that the header's end is missing
_LONGEST_LINE = 2**16  # bytes of a header's line that are read at once


class Malformed(Exception):
    """A file is wrong. The message completes a sentence that starts with the file's name."""


class Column(NamedTuple):
    name: str
    kind: np.dtype
    repeats: int = 1


def header_lines(file: IO[bytes]) -> Iterator[list[str]]:
    """Yield the words of each line."""
    for _ in range(_MAX_HEADER_LINES):
        if not (line := file.readline(_LONGEST_LINE)):
            break
        if words := line.decode("utf-8-sig", errors="replace").split():
            yield words
    raise Malformed("has no complete header")


def bytes_left(file: IO[bytes]) -> int:
    return os.fstat(file.fileno()).st_size - file.tell()


def require_plausible(count: int, fits_file: bool) -> None:
    """Raise `Malformed` if a header claims more points than the file can hold, or than the limit."""
    if count < 0 or not fits_file:
        raise Malformed(f"is truncated: its header claims {count:,} points, which is more than it holds")
    if count > MAX_POINTS:
        raise Malformed(f"has {count:,} points, and the limit is {MAX_POINTS:,}; crop or thin it")


def require_no_more(file: IO[bytes]) -> None:
    """Raise `Malformed` if a text file goes on past its last row. Binary files are often padded."""
    if file.read(2**12).strip(b"\0\x1a \t\r\n"):
        raise Malformed("holds more rows than its header claims")


def places_of(columns: Sequence[Column]) -> list[int]:
    """Return the indices of x, y and z."""
    names = [column.name.lower() for column in columns]
    if not {"x", "y", "z"} <= set(names):
        raise Malformed(f"has no x, y and z among its fields ({' '.join(names)})")
    return [names.index(axis) for axis in "xyz"]


def offsets_of(columns: Sequence[Column]) -> list[int]:
    """Return the offset of each column in a packed record, and then the record's size."""
    return np.cumsum([0, *(column.kind.itemsize * column.repeats for column in columns)]).tolist()


def read_packed(file: IO[bytes], columns: Sequence[Column], count: int) -> Array:
    """Read (count, 3) coordinates from binary records."""
    offsets, places = offsets_of(columns), places_of(columns)
    require_plausible(count, count * offsets[-1] <= bytes_left(file))
    points = np.empty((count, 3))
    for first in range(0, count, 2**20):
        rows = min(2**20, count - first)
        content = file.read(rows * offsets[-1])
        for axis, place in enumerate(places):
            points[first : first + rows, axis] = np.ndarray(
                rows, columns[place].kind, content, offsets[place], offsets[-1]
            )
    return points


def read_text(file: IO[bytes], columns: Sequence[Column], count: int) -> Array:
    """Read (count, 3) coordinates at the text's own precision, whatever type the header names."""
    starts = np.cumsum([0, *(column.repeats for column in columns)]).tolist()
    require_plausible(count, 2 * starts[-1] * count - 1 <= bytes_left(file))
    wanted = [*(starts[place] for place in places_of(columns)), starts[-1] - 1]  # the last shows a row that is cut off
    try:
        with warnings.catch_warnings(action="ignore"):
            table = np.loadtxt(file, usecols=wanted, max_rows=count, ndmin=2, encoding="ascii")
    except ValueError as error:
        raise Malformed(f"is truncated or damaged: {error}") from None
    require_plausible(count, len(table) == count)
    return table[:, :3]
