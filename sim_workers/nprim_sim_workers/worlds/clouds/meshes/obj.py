"""Reads Wavefront OBJ: its vertices, and its faces by object or group.

trimesh's reader does not serve. It cuts every polygon into a fan, which closes a doorway in a concave wall.
"""

import codecs
import re
import warnings
from itertools import pairwise
from pathlib import Path

import numpy as np

from nprim_models.core.geometry import Array
from nprim_models.errors import shortened
from nprim_sim_workers.worlds.clouds.meshes.parts import Contents, Part, as_damage, require_few_triangles
from nprim_sim_workers.worlds.clouds.records import Malformed


def read(path: Path) -> Contents:
    """Return one part for each `o` or `g` line that faces follow."""
    text = path.read_bytes().removeprefix(codecs.BOM_UTF8).rstrip(b"\x1a")
    require_few_triangles(text.count(b"\nf "))
    text = re.sub(rb"\\\r?\n", b" ", re.sub(rb"#[^\r\n]*", b"", text))
    vertices, faces, vertices_before, groups = list[bytes](), list[bytes](), list[int](), {0: b""}
    for line in text.replace(b"\t", b" ").splitlines():
        keyword, _, rest = line.lstrip().partition(b" ")
        if keyword == b"f":
            faces.append(rest)
            vertices_before.append(len(vertices))
        elif keyword == b"v":
            vertices.append(rest)
        elif keyword in (b"o", b"g"):
            groups[len(faces)] = rest.strip()
        elif keyword in (b"surf", b"call"):
            raise Malformed(f"has `{keyword.decode()}` statements, which cannot be read; export it as polygons")
        elif keyword and not keyword.replace(b"_", b"").isalnum():
            raise Malformed(f"is damaged, or not an OBJ file: it has the line {shortened(repr(line)[1:], 40)}")
    with as_damage(Warning), warnings.catch_warnings(action="error"):
        points = np.loadtxt(vertices, usecols=(0, 1, 2), ndmin=2) if vertices else np.empty((0, 3))
        corners, counts = _corners(faces)
    if len(points) < len(vertices):
        raise Malformed("is truncated or damaged: a vertex has no coordinates")
    corners += np.where(corners < 0, np.repeat(np.array(vertices_before, int), counts), -1)
    whole = Part.of_polygons("", points, corners, counts)
    if len(groups) == 1:
        return Contents([whole._replace(name=groups[0].decode(errors="replace"))])
    firsts = np.concatenate([[0], np.cumsum(counts - 2)])[[*groups, len(faces)]]
    parts = [
        _subset(name.decode(errors="replace"), points, whole.triangles[first:stop])
        for name, (first, stop) in zip(groups.values(), pairwise(firsts), strict=True)
    ]
    return Contents([*parts, Part.checked("", np.delete(points, whole.triangles.ravel(), axis=0))])


def _corners(faces: list[bytes]) -> tuple[Array, Array]:
    """The vertex numbers of all the faces, as written, and how many each face has. No vertex is numbered 0."""
    numbers = np.fromstring(re.sub(rb"/[-/\d]*", b"", b" 0 ".join([*faces, b""])), np.int64, sep=" ")
    counts = np.diff(np.flatnonzero(numbers == 0), prepend=-1) - 1
    if len(counts) != len(faces):
        raise Malformed("is damaged: a face names vertex 0, and the first is 1")
    if counts.min(initial=3) < 3:
        raise Malformed("is truncated or damaged: a face has fewer than three corners")
    return numbers[numbers != 0], counts


def _subset(name: str, points: Array, triangles: Array) -> Part:
    used, renumbered = np.unique(triangles, return_inverse=True)
    return Part(name, points[used], renumbered.reshape(-1, 3))
