"""Reads single samples from a shard.

Each field of a shard is one HDF5 chunk, which h5py reads and checks whole on every access. Reading only a row's own
bytes is far quicker (see docs/own-network.md), so the checksums are verified once, when the shard is opened.
"""

import os
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from nprim_models.core.geometry import Array
from nprim_models.errors import InputError
from nprim_models.training.batches import COLUMNS, OPTIONAL_COLUMNS, Samples, implied_columns
from nprim_models.training.dataset import open_shard


class _Layout(NamedTuple):
    """Where a field's rows lie in the file."""

    offset: int | None  # in bytes; None if they are not one plain block, as after another tool compressed the shard
    dtype: np.dtype
    row_shape: tuple[int, ...]
    row_bytes: int


class ShardReader:
    """Holds an index of one shard and no open file, so that it can be passed to worker processes."""

    def __init__(self, path: Path) -> None:
        self._path = path.absolute()
        with open_shard(path) as file:
            self._stamp = _stamp(path.stat())
            self._names = COLUMNS | {key: name for key, name in OPTIONAL_COLUMNS.items() if name in file}
            self._layouts = {name: _verified_layout(file[name]) for name in (*self._names.values(), "points")}
            self._first_points = np.concatenate([[0], np.cumsum(file["point_count"][:])])
            self.episodes: Array = file["episode"][:]  # of each sample

    def outcomes(self) -> Array:
        """How the flight of each sample ended."""
        with open_shard(self._path) as file:
            return (file if "outcome" in file else implied_columns(len(self.episodes)))["outcome"][:].astype(str)

    def read(self, row: int) -> Samples:
        """The sample in this row."""
        with self._path.open("rb", buffering=0) as file:
            if _stamp(os.fstat(file.fileno())) != self._stamp:
                raise InputError(f"{self._path} has changed since its dataset was opened; open the dataset again")
            columns: dict[str, Any] = implied_columns(1)
            columns |= {key: self._rows(file.fileno(), name, row, row + 1) for key, name in self._names.items()}
            return Samples(**columns, clouds=[self._rows(file.fileno(), "points", *self._first_points[row : row + 2])])

    def _rows(self, descriptor: int, name: str, first: int, end: int) -> Array:
        offset, dtype, row_shape, row_bytes = self._layouts[name]
        if offset is None:
            with open_shard(self._path) as file:
                return file[name][first:end]
        content = os.pread(descriptor, (end - first) * row_bytes, offset + first * row_bytes)
        return np.frombuffer(content, dtype).reshape(end - first, *row_shape)


def _verified_layout(field: Any) -> _Layout:
    values = field[:]  # which verifies the checksum
    is_plain = field.chunks == field.shape and not (field.compression or field.shuffle or field.scaleoffset)
    offset = field.id.get_chunk_info(0).byte_offset if is_plain else None
    return _Layout(offset, values.dtype, values.shape[1:], values[:1].nbytes)


def _stamp(status: os.stat_result) -> tuple[int, int]:
    return status.st_size, status.st_mtime_ns
