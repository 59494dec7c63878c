"""Reads glTF 2 and GLB. trimesh decodes the primitives, and what it would pass over without a word is refused first."""

import base64
import io
import json
import struct
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
from trimesh.exchange.gltf import load_gltf
from trimesh.transformations import quaternion_matrix

from nprim_models.core.geometry import Array
from nprim_models.errors import shortened
from nprim_sim_workers.worlds.clouds.meshes.parts import Contents, Node, Part, as_damage, require_few_triangles
from nprim_sim_workers.worlds.clouds.records import Malformed

_POINTS, _TRIANGLES, _STRIP, _FAN = 0, 4, 5, 6  # the format's modes of a primitive; those between are lines
_LOOKS = ("_materials_", "_texture_", "_lights_")  # in the names of the extensions that leave geometry alone
_INSTANCING = "EXT_mesh_gpu_instancing"  # changes the geometry even in a file that does not require it


def read(path: Path) -> Contents:
    """Return one part for each primitive of each node in the default scene, under the node's name."""
    with as_damage(struct.error):
        tree, embedded = _chunks(path.read_bytes())
        _require_supported(tree)
        uris = [buffer.get("uri", "") for buffer in tree.get("buffers", [])]
        files = {uri: _file(uri, path) for uri in uris if uri and not uri.startswith("data:")}
        buffers = [
            files[uri].read_bytes() if uri in files else base64.b64decode(uri.partition(",")[2]) if uri else embedded
            for uri in uris
        ]
        return Contents(_scene(tree, _meshes(tree, buffers)).flattened(), 1.0, "y", list(files.values()))


def _chunks(content: bytes) -> tuple[Any, bytes]:
    """The JSON, and a GLB file's binary chunk."""
    if not content.startswith(b"glTF"):
        return json.loads(content), b""
    version, size, json_size = struct.unpack_from("<3I", content, 4)
    if version != 2:
        raise Malformed(f"is glTF {version}, and only glTF 2 can be read")
    if size > len(content):
        raise Malformed(f"is truncated: its header claims {size:,} bytes")
    return json.loads(content[20 : 20 + json_size]), content[28 + json_size :]


def _require_supported(tree: Any) -> None:
    if not (version := str(tree["asset"].get("version", 2))).startswith("2"):
        raise Malformed(f"is glTF {shortened(version)}, and only glTF 2 can be read")
    for name in [*tree.get("extensionsRequired", []), *{_INSTANCING}.intersection(tree.get("extensionsUsed", []))]:
        if not any(word in name for word in _LOOKS):
            raise Malformed(f"needs the extension {shortened(name)}, which cannot be read; export it without")


def _file(uri: str, beside: Path) -> Path:
    if "://" in uri or not (path := beside.parent / unquote(uri)).is_file():
        raise Malformed(f"needs {shortened(uri)}, which is not a file beside it")
    return path


def _meshes(tree: Any, buffers: list[bytes]) -> list[list[Part]]:
    """The primitives of each mesh. trimesh is given only their positions and indices, each as a mesh of its own."""
    accessors, primitives, count = list[Any](), {}, 0

    def kept(index: int) -> int:
        accessors.append(accessor := tree["accessors"][index])
        if "sparse" in accessor or "bufferView" not in accessor or accessor.get("normalized"):
            raise Malformed("has sparse, quantised or compressed geometry, which cannot be read; export it without")
        return len(accessors) - 1

    for i, mesh in enumerate(tree.get("meshes", [])):
        for j, primitive in enumerate(mesh["primitives"]):
            if (mode := primitive.get("mode", _TRIANGLES)) not in range(_FAN):
                raise Malformed("has triangle fans, which cannot be read; export it as triangles")
            bare = {"mode": _POINTS, "attributes": {"POSITION": kept(primitive["attributes"]["POSITION"])}}
            if mode >= _TRIANGLES:
                bare |= {"mode": mode} | ({"indices": kept(primitive["indices"])} if "indices" in primitive else {})
                count += accessors[-1]["count"] - 2 if mode == _STRIP else accessors[-1]["count"] // 3
            primitives[i, j] = {"name": f"{i}/{j}", "primitives": [bare]}
    require_few_triangles(count)
    document = {
        "buffers": [{"uri": str(i)} for i in range(len(buffers))],
        "bufferViews": tree.get("bufferViews", []),
        "accessors": accessors,
        "meshes": list(primitives.values()),
    }
    resolver: Any = {str(i): buffer for i, buffer in enumerate(buffers)}
    loaded = load_gltf(io.BytesIO(json.dumps(document).encode()), resolver, skip_materials=True)["geometry"]
    meshes: list[list[Part]] = [[] for _ in tree.get("meshes", [])]
    for i, j in primitives:
        meshes[i].append(Part.checked("", loaded[f"{i}/{j}"]["vertices"], loaded[f"{i}/{j}"].get("faces", ())))
    return meshes


def _scene(tree: Any, meshes: list[list[Part]]) -> Node:
    nodes = tree.get("nodes", [])

    @cache
    def node_at(index: int) -> Node:
        node = nodes[index]
        parts = [part._replace(name=node.get("name", "")) for part in meshes[node["mesh"]]] if "mesh" in node else []
        return Node(_matrix(node), parts, [node_at(child) for child in node.get("children", [])])

    if not nodes:
        return Node(np.eye(4), [part for mesh in meshes for part in mesh])
    if tree.get("scenes"):
        roots = tree["scenes"][tree.get("scene", 0)].get("nodes", [])
    else:
        roots = sorted(set(range(len(nodes))).difference(*(node.get("children", []) for node in nodes)))
    return Node(np.eye(4), children=[node_at(root) for root in roots])


def _matrix(node: Any) -> Array:
    if "matrix" in node:
        return np.array(node["matrix"], float).reshape(4, 4).T
    matrix = quaternion_matrix(np.roll(node.get("rotation", (0, 0, 0, 1)), 1))
    matrix[:3, :3] *= node.get("scale", 1)
    matrix[:3, 3] = node.get("translation", 0)
    return matrix
