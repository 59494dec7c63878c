"""The Point Cloud Library's format, in all three of its encodings."""

import struct
from typing import IO

import lzf
import numpy as np

from nprim_models.core.geometry import Array
from nprim_sim_workers.worlds.clouds import records
from nprim_sim_workers.worlds.clouds.records import Column, Malformed

_MAX_EXPANSION = 88  # LZF's longest match over its cost


def read(file: IO[bytes]) -> Array:
    """Return the points (n, 3)."""
    header = {}
    for key, *values in records.header_lines(file):
        header[key.upper()] = values
        if key.upper() == "DATA":
            break
    try:
        names, (encoding,) = header.get("FIELDS") or header["COLUMNS"], header["DATA"]
        described = zip(names, header["TYPE"], header["SIZE"], header.get("COUNT", "1" * len(names)), strict=True)
        columns = [
            Column(name, np.dtype(f"<{kind.lower()}{size}"), abs(int(repeats)))
            for name, kind, size, repeats in described
        ]
        count = int(header["POINTS"][0]) if "POINTS" in header else int(header["WIDTH"][0]) * int(header["HEIGHT"][0])
    except KeyError as error:
        raise Malformed(f"has no {error.args[0]} line in its PCD header") from None
    except (ValueError, TypeError, IndexError):
        raise Malformed("has a PCD header whose FIELDS, SIZE, TYPE, COUNT or POINTS do not fit together") from None
    readers = {"ascii": _read_text, "binary": records.read_packed, "binary_compressed": _read_compressed}
    if encoding.lower() not in readers:
        raise Malformed(f"has the unknown encoding {encoding}")
    return readers[encoding.lower()](file, columns, count) if count else np.empty((0, 3))


def _read_text(file: IO[bytes], columns: list[Column], count: int) -> Array:
    points = records.read_text(file, columns, count)
    records.require_no_more(file)
    return points


def _read_compressed(file: IO[bytes], columns: list[Column], count: int) -> Array:
    """Read data that is stored field after field. PCL leaves out the padding, named `_`, and other writers keep it."""
    packed, unpacked = struct.unpack("<II", file.read(8).ljust(8, b"\xff"))
    if unpacked != count * records.offsets_of(columns)[-1]:
        columns = [column for column in columns if column.name != "_"]
    offsets, places = records.offsets_of(columns), records.places_of(columns)
    fits = unpacked == count * offsets[-1] <= _MAX_EXPANSION * packed and packed <= records.bytes_left(file)
    records.require_plausible(count, fits)
    try:
        content = lzf.decompress(file.read(packed), unpacked)
    except ValueError:
        content = None
    if content is None or len(content) != unpacked:
        raise Malformed("is damaged: its compressed data do not unpack")
    axes = [np.frombuffer(content, columns[place].kind, count, count * offsets[place]) for place in places]
    return np.stack(axes, axis=1, dtype=float)


def encode(points: Array) -> bytes:
    """Return a binary file in single precision, which is all that most programs read."""
    fields = "FIELDS x y z\nSIZE 4 4 4\nTYPE F F F\nCOUNT 1 1 1"
    shape = f"WIDTH {len(points)}\nHEIGHT 1\nVIEWPOINT 0 0 0 1 0 0 0\nPOINTS {len(points)}"
    return f"VERSION 0.7\n{fields}\n{shape}\nDATA binary\n".encode() + points.astype("<f4").tobytes()
