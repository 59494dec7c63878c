"""What the mesh readers share: a file's named parts, the scene graph that places them, and the limits on both."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from nprim_models.core.geometry import Array
from nprim_models.errors import shortened
from nprim_sim_workers.worlds.clouds import polygons
from nprim_sim_workers.worlds.clouds.records import MAX_POINTS, Malformed

MAX_TRIANGLES = 10_000_000  # 720 MB as corners in float64
MAX_NODES = 500_000  # of a scene graph with every instance expanded; placing them takes about 10 s
_MAX_CORNERS = 10_000  # of one polygon; ear clipping takes at least their square in time


class Part(NamedTuple):
    name: str
    points: Array  # (n, 3) float64
    triangles: Array  # (m, 3) indices of points

    @classmethod
    def checked(cls, name: str, points: ArrayLike, triangles: ArrayLike = ()) -> "Part":
        """Return a part made of a file's numbers, or raise `Malformed`."""
        part = cls(name, np.asarray(points, float).reshape(-1, 3), np.asarray(triangles, np.int64).reshape(-1, 3))
        require_vertices(part.triangles, len(part.points))
        return part

    @classmethod
    def of_polygons(cls, name: str, points: ArrayLike, corners: ArrayLike, counts: ArrayLike) -> "Part":
        """Likewise for polygons. `corners` holds each polygon's in turn, and `counts` how many each has."""
        points = np.asarray(points, float).reshape(-1, 3)
        corners, counts = np.array(corners, np.int64).ravel(), np.array(counts, np.int64)
        if counts.sum() != len(corners) or counts.min(initial=0) < 0:
            raise Malformed("is damaged: its faces do not have the corners that it claims")
        if (most := counts.max(initial=0)) > _MAX_CORNERS:
            raise Malformed(f"has a face with {most:,} corners, and the limit is {_MAX_CORNERS:,}; triangulate it")
        require_few_triangles(int((counts - 2).clip(0).sum()))
        require_vertices(corners, len(points))
        return cls(name, points, polygons.triangles_of(points, corners, counts))

    def transformed(self, matrix: Array) -> "Part":
        """Return it under an affine map (4, 4). One that mirrors would turn it inside out, so the winding follows."""
        triangles = self.triangles[:, ::-1] if np.linalg.det(matrix[:3, :3]) < 0 else self.triangles
        return Part(self.name, self.points @ matrix[:3, :3].T + matrix[:3, 3], triangles)


class Contents(NamedTuple):
    parts: list[Part]
    unit_m: float | None = None
    up: Literal["x", "y", "z"] | None = None
    other_files: Sequence[Path] = ()  # that were read too


@dataclass(frozen=True, eq=False)
class Node:
    """A node of a scene graph. An instanced one is the child of several."""

    matrix: Array  # (4, 4) from its frame to its parent's
    parts: Sequence[Part] = ()
    children: Sequence["Node"] = ()

    @cached_property
    def _size(self) -> tuple[int, ...]:
        """How many nodes, points and triangles it expands to."""
        sizes = [(1, 0, 0), *((0, len(part.points), len(part.triangles)) for part in self.parts)]
        return tuple(map(sum, zip(*sizes, *(child._size for child in self.children), strict=True)))

    def flattened(self) -> list[Part]:
        """Return every instance of every part, in the frame of this node's parent."""
        nodes, points, triangles = self._size
        require_few_triangles(triangles)
        require_few_nodes(nodes)
        if points > MAX_POINTS:
            raise Malformed(f"has {points:,} points, and the limit is {MAX_POINTS:,}; crop or thin it")
        return list(self._placed(np.eye(4)))

    def _placed(self, parent: Array) -> Iterator[Part]:
        matrix = parent @ self.matrix
        yield from (part.transformed(matrix) for part in self.parts)
        for child in self.children:
            yield from child._placed(matrix)


def joined(parts: Sequence[Part]) -> Part:
    """Return one or more parts as one."""
    firsts = np.cumsum([0, *(len(part.points) for part in parts)])
    triangles = [part.triangles + first for part, first in zip(parts, firsts, strict=False)]
    return Part("", np.concatenate([part.points for part in parts]), np.concatenate(triangles))


def require_few_triangles(count: int) -> None:
    if count > MAX_TRIANGLES:
        raise Malformed(f"has {count:,} triangles or more, and the limit is {MAX_TRIANGLES:,}; crop or simplify it")


def require_few_nodes(count: int) -> None:
    if count > MAX_NODES:
        raise Malformed(f"has {count:,} nodes and instances, and the limit is {MAX_NODES:,}; crop it or join them")


def require_vertices(indices: Array, count: int) -> None:
    if indices.size and not 0 <= indices.min() <= indices.max() < count:
        raise Malformed("is damaged: a face names a vertex that it does not have")


@contextmanager
def as_damage(*own_errors: type[Exception]) -> Iterator[None]:
    """Turn what a library raises on a wrong file into `Malformed`. Besides its own errors, each leaks built-in ones."""
    leaked = (ArithmeticError, AssertionError, AttributeError, LookupError, TypeError, ValueError)
    errors: tuple[type[Exception], ...] = leaked + own_errors
    try:
        yield
    except errors as error:
        detail = f"{error} is missing" if isinstance(error, KeyError) else " ".join(str(error).split())
        raise Malformed(f"is truncated or damaged: {shortened(detail, 200) or 'its sizes disagree'}") from None
