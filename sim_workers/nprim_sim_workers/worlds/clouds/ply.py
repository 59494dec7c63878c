"""Reads the Stanford polygon format: its vertices, and its faces if it has any.

trimesh's reader does not serve. It refuses a binary mesh whose faces differ in size, reads a truncated text file short
without a word, and rounds text to single precision. `examples/studies/ply_speed.py` compares the two.
"""

import warnings
from itertools import islice
from typing import IO, NamedTuple

import numpy as np

from nprim_models.core.compiling import compiled
from nprim_models.core.geometry import Array
from nprim_sim_workers.worlds.clouds import polygons, records
from nprim_sim_workers.worlds.clouds.records import Column, Malformed

_ORDERS = {"ascii": "=", "binary_little_endian": "<", "binary_big_endian": ">"}
_KINDS = {
    "char": "i1",
    "uchar": "u1",
    "short": "i2",
    "ushort": "u2",
    "int": "i4",
    "uint": "u4",
    "float": "f4",
    "double": "f8",
}
_CORNER_LISTS = ("vertex_indices", "vertex_index")  # the format's own description uses both names


class _Element(NamedTuple):
    name: str
    size: int
    columns: list[Column]  # a list's has the kind of its items
    length_kinds: dict[int, np.dtype]  # of the lists, by their places among the columns


def read(file: IO[bytes]) -> tuple[Array, Array]:
    """Return the vertices (n, 3), and the faces cut into triangles (m, 3)."""
    is_text, declared = _header(file)
    elements = [element for element in declared if element.size]
    used = max((1 + i for i, element in enumerate(elements) if element.name in ("vertex", "face")), default=0)
    points, corners, counts = np.empty((0, 3)), np.empty(0, int), np.empty(0, int)
    for element in elements[:used]:
        if element.name == "vertex" and not element.length_kinds:
            points = (records.read_text if is_text else records.read_packed)(file, element.columns, element.size)
        elif element.name == "vertex":
            axes = _read_columns(file, is_text, element, records.places_of(element.columns))
            if any((lengths != 1).any() for _, lengths in axes):
                raise Malformed("has a list in place of x, y or z")
            points = np.stack([values for values, _ in axes], axis=1, dtype=float)
        elif element.name == "face":
            ((corners, counts),) = _read_columns(file, is_text, element, [_corner_list(element)])
        else:
            _read_columns(file, is_text, element, [])
    if is_text and declared and used == len(elements):
        records.require_no_more(file)
    if corners.size and not 0 <= corners.min() <= corners.max() < len(points):
        raise Malformed("is damaged: a face names a vertex that it does not have")
    return points, polygons.triangles_of(points, corners.astype(int), counts)


def _header(file: IO[bytes]) -> tuple[bool, list[_Element]]:
    encoding, elements = "", list[_Element]()

    def kind(name: str, allowed: str = "iuf") -> np.dtype:
        if (found := np.dtype(_KINDS.get(name, name))).kind not in allowed:
            raise TypeError(name)
        return found.newbyteorder(_ORDERS[encoding])  # type: ignore[arg-type]

    for words in records.header_lines(file):
        try:
            match words:
                case ["format", encoding, *_]:
                    pass
                case ["element", name, size]:
                    if not 0 <= int(size) < 2**62:
                        raise ValueError(size)
                    elements.append(_Element(name, int(size), [], {}))
                case ["property", "list", length, item, name]:
                    elements[-1].length_kinds[len(elements[-1].columns)] = kind(length, "iu")
                    elements[-1].columns.append(Column(name, kind(item)))
                case ["property", item, name]:
                    elements[-1].columns.append(Column(name, kind(item)))
                case ["end_header"]:
                    break
        except (KeyError, IndexError, TypeError, ValueError):
            raise Malformed(f"has a PLY header that cannot be read at `{' '.join(words)}`") from None
    return encoding == "ascii", elements


def _corner_list(faces: _Element) -> int:
    if not faces.length_kinds:
        raise Malformed("has faces without a list of their vertices")
    named = (place for place in faces.length_kinds if faces.columns[place].name in _CORNER_LISTS)
    return next(named, min(faces.length_kinds))


def _read_columns(file: IO[bytes], is_text: bool, element: _Element, places: list[int]) -> list[tuple[Array, Array]]:
    """Pass over an element whose rows may differ in length. For each place: its values, and how many each row has."""
    name, size, columns, length_kinds = element
    if not columns:
        return []
    truncated = Malformed(f"is truncated or damaged: it lacks the {size:,} rows of `{name}` that its header claims")
    if size * len(columns) > records.bytes_left(file):
        raise truncated
    first = file.tell()
    data = _numbers(file, size) if is_text else np.frombuffer(file.read(), np.uint8)
    # Text is walked a number at a time, and binary data a byte at a time.
    widths = np.array([1 if is_text else column.kind.itemsize for column in columns])
    digits = np.zeros((len(columns), 8))
    for place, kind in length_kinds.items():
        weights = [1.0] if is_text else 256.0 ** np.arange(kind.itemsize)[:: -1 if kind.str[0] == ">" else 1]
        digits[place, : len(weights)] = weights
    starts, counts, end = _walk(data, size, widths, digits, np.array(places, int))
    if end < 0 or (is_text and end < len(data)):
        raise truncated
    if not is_text:
        file.seek(first + end)
    found = []
    for place, start, count in zip(places, starts, counts, strict=True):
        offsets = np.repeat(start - widths[place] * (count.cumsum() - count), count)
        offsets += widths[place] * np.arange(len(offsets))
        kind = columns[place].kind
        at_each_byte = data if is_text else np.ndarray(max(len(data) - kind.itemsize + 1, 0), kind, data, strides=1)
        found.append((at_each_byte[offsets], count))
    return found


def _numbers(file: IO[bytes], rows: int) -> Array:
    try:
        with warnings.catch_warnings(action="error"):  # older NumPy only warns, and stops reading
            return np.fromstring(b" ".join(islice((line for line in file if line.strip()), rows)), sep=" ")
    except (ValueError, DeprecationWarning):
        raise Malformed("is damaged: one of its rows holds something other than numbers") from None


@compiled
def _walk(data: Array, rows: int, widths: Array, digits: Array, places: Array) -> tuple[Array, Array, int]:
    """Where the items of each wanted column start in each row, their count, and the rows' end, or -1 past the data.

    A list starts with its length, whose parts have the weights in `digits`. Other columns have no weights.
    """
    starts, counts, at = np.empty((len(places), rows), np.int64), np.empty((len(places), rows), np.int64), 0
    for row in range(rows):
        for column in range(len(widths)):
            count = 0.0 if digits[column, 0] else 1.0
            for weight in digits[column]:
                if weight:
                    count += weight * data[at] if at < len(data) else np.inf
                    at += 1
            if not 0 <= count * widths[column] <= len(data) - at:
                return starts, counts, -1
            for wanted in range(len(places)):
                if places[wanted] == column:
                    starts[wanted, row], counts[wanted, row] = at, int(count)
            at += int(count) * widths[column]
    return starts, counts, at
