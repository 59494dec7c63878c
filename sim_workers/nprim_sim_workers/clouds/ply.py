"""The Stanford polygon format: its vertices, and its triangles if it has any."""

from collections import deque
from itertools import islice
from typing import IO, NamedTuple

import numpy as np

from nprim_models.geometry import Array
from nprim_sim_workers.clouds import records
from nprim_sim_workers.clouds.records import Column, Malformed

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


class _Element(NamedTuple):
    name: str
    size: int
    columns: list[Column]  # a list is its length, and then three items


def read(file: IO[bytes]) -> tuple[Array, Array]:
    is_text, elements = _header(file)
    points, triangles = None, np.empty((0, 3), int)
    wanted = sum(name in ("vertex", "face") and size > 0 for name, size, _ in elements)
    for name, size, columns in (element for element in elements if element.size):
        wanted -= name in ("vertex", "face")
        if name == "vertex":
            points = (records.read_text if is_text else records.read_packed)(file, columns, size)
        elif name == "face":
            triangles = _triangles(file, is_text, size, columns)
        elif wanted and is_text:
            deque(islice(file, size), maxlen=0)
        elif wanted:
            file.seek(size * records.offsets_of(columns)[-1], 1)
    if is_text and elements and all(name in ("vertex", "face") or not size for name, size, _ in elements):
        records.require_no_more(file)
    points = np.empty((0, 3)) if points is None else points
    if triangles.size and not 0 <= triangles.min() <= triangles.max() < len(points):
        raise Malformed("is damaged: a face names a vertex that it does not have")
    return points, triangles


def _header(file: IO[bytes]) -> tuple[bool, list[_Element]]:
    encoding, elements = "", list[_Element]()

    def kind(name: str) -> np.dtype:
        return np.dtype(_KINDS.get(name, name)).newbyteorder(_ORDERS[encoding])  # type: ignore[arg-type]

    for words in records.header_lines(file):
        try:
            match words:
                case ["format", encoding, *_]:
                    pass
                case ["element", name, size]:
                    if not 0 <= int(size) < 2**62:
                        raise ValueError(size)
                    elements.append(_Element(name, int(size), []))
                case ["property", "list", length, item, name]:
                    elements[-1].columns.extend([Column("length", kind(length)), Column(name, kind(item), 3)])
                case ["property", item, name]:
                    elements[-1].columns.append(Column(name, kind(item)))
                case ["end_header"]:
                    break
        except (KeyError, IndexError, TypeError, ValueError):
            raise Malformed(f"has a PLY header that cannot be read at `{' '.join(words)}`") from None
    return encoding == "ascii", elements


def _triangles(file: IO[bytes], is_text: bool, size: int, columns: list[Column]) -> Array:
    if len(columns) < 2 or columns[0].name != "length":
        raise Malformed("has faces that do not start with their vertices")
    if is_text:
        table = records.text_table(file, int, range(4), min(size, records.bytes_left(file)))
        lengths, triangles = table[:, 0], table[:, 1:]
    else:
        step = records.offsets_of(columns)[-1]
        content = file.read(min(size * step, records.bytes_left(file)))
        layout = {"names": ["length", "corners"], "formats": [columns[0].kind, (columns[1].kind, 3)], "itemsize": step}
        faces: Array = np.frombuffer(content, np.dtype(layout), len(content) // step)  # type: ignore[call-overload]
        lengths, triangles = faces["length"], faces["corners"].astype(int)
    if (lengths != 3).any():
        raise Malformed("has faces that are not plain triangles; triangulate it, without textures")
    if len(triangles) != size:
        raise Malformed(f"is truncated: its header claims {size:,} faces, which is more than it holds")
    return triangles
