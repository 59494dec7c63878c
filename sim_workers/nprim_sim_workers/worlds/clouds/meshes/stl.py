"""Reads STL with trimesh, after the checks that it lacks: it reads a truncated file as an empty one, or short."""

import io
from pathlib import Path
from typing import Any

from trimesh.exchange.stl import load_stl_ascii, load_stl_binary

from nprim_sim_workers.worlds.clouds.meshes.parts import Contents, Part, as_damage, require_few_triangles
from nprim_sim_workers.worlds.clouds.records import Malformed

_HEADER_BYTES = 84  # of a binary file; the last four count its triangles
_TRIANGLE_BYTES = 50  # a normal, three corners and two spare bytes
_SNIFFED_BYTES = 2**10  # a binary file has a zero byte among these: in its count, if nowhere else


def read(path: Path) -> Contents:
    """Return one part for each solid. Many binary files start with `solid` too, so that word decides nothing."""
    with path.open("rb") as file:
        start = file.read(_SNIFFED_BYTES)
    is_text = b"\0" not in start and b"solid" in start.lower()
    with as_damage():
        return Contents(_text(path.read_bytes()) if is_text else _binary(path, start[:_HEADER_BYTES]))


def _binary(path: Path, header: bytes) -> list[Part]:
    count = int.from_bytes(header[-4:], "little")
    size = _HEADER_BYTES + _TRIANGLE_BYTES * count
    if path.stat().st_size < size:
        raise Malformed("is truncated, or not an STL file: it lacks the triangles that its header claims")
    require_few_triangles(count)
    content = path.read_bytes()
    if len(content[size:].rstrip(b"\0")) >= _TRIANGLE_BYTES - 2:  # padding is common, and harmless
        raise Malformed(f"holds more than the {count:,} triangles that its header claims")
    return _parts(load_stl_binary(io.BytesIO(content[:size])))


def _text(content: bytes) -> list[Part]:
    lowered = content.lower()
    require_few_triangles(count := lowered.count(b"endloop"))
    parts = _parts(load_stl_ascii(io.BytesIO(content.decode("utf-8-sig", "replace").encode("ascii", "replace"))))
    if lowered.rfind(b"endsolid") < lowered.rfind(b"facet"):
        raise Malformed("is truncated: it does not end with `endsolid`")
    if sum(len(part.triangles) for part in parts) != count:
        raise Malformed("is damaged: not all of its facets have three corners")
    return parts


def _parts(loaded: dict[str, Any]) -> list[Part]:
    solids = loaded["geometry"].values() if "geometry" in loaded else [loaded]
    return [Part.checked(solid["metadata"].get("name", ""), solid["vertices"], solid["faces"]) for solid in solids]
