"""Reads COLLADA. pycollada decodes the geometries, and is shown nothing else.

Given a whole file, it refuses a wrong material or normal, which real files often have, and it rounds transforms to
single precision.
"""

import io
from functools import cache
from pathlib import Path
from typing import Any, Literal

import collada
import numpy as np
from lxml import etree
from trimesh.transformations import rotation_matrix, translation_matrix

from nprim_models.core.geometry import Array
from nprim_models.errors import shortened
from nprim_sim_workers.worlds.clouds.meshes.parts import Contents, Node, Part, as_damage, require_few_triangles
from nprim_sim_workers.worlds.clouds.records import Malformed

_UP: dict[str, Literal["x", "y", "z"]] = {"X_UP": "x", "Y_UP": "y", "Z_UP": "z"}
_FACES = ("triangles", "polylist", "polygons", "tristrips", "trifans")
_NAMESPACE = "http://www.collada.org/2005/11/COLLADASchema"
_SINGLE_REACH = 1e4  # in the file's unit; beyond it, single precision has steps of a thousandth


def read(path: Path) -> Contents:
    """Return one part for each primitive of each node in the scene, under the nearest node's name, as Gazebo has it."""
    parser = etree.XMLParser(resolve_entities=False, huge_tree=True, remove_comments=True, remove_pis=True)
    with as_damage(etree.XMLSyntaxError, collada.DaeError):
        if b"<!ENTITY" in (content := path.read_bytes()):
            raise Malformed("declares XML entities, which are not read")
        root = etree.fromstring(content.lstrip(), parser)
        for element in root.iter(etree.Element):
            element.tag = element.tag.rpartition("}")[2]
        if root.tag != "COLLADA":
            raise Malformed("is not a COLLADA file")
        require_few_triangles(sum(int(faces.get("count") or 0) for faces in root.iter(*_FACES)))
        unit = root.find("asset/unit[@meter]")
        unit_m = 1.0 if unit is None else float(unit.get("meter").replace(",", "."))  # some exporters follow the locale
        up = _UP[(root.findtext("asset/up_axis") or "Y_UP").strip().upper()]
        return Contents(_scene(root).flattened(), unit_m, up)


def _scene(root: Any) -> Node:
    kinds = ("visual_scene", "node", "geometry", "controller")
    by_url = {(element.tag, f"#{element.get('id')}"): element for element in reversed(list(root.iter(*kinds)))}
    parts_of = cache(_parts)

    def target(url: str, *tags: str) -> Any:
        for tag in tags:
            if (tag, url) in by_url:
                return by_url[tag, url]
        raise Malformed(f"refers to the {tags[0]} {shortened(url)}, which it does not hold")

    def instance(element: Any, name: str) -> Node:
        if element.tag == "geometry":
            return Node(np.eye(4), [part._replace(name=name) for part in parts_of(element)])
        source = target(element.find("*[@source]").get("source"), "geometry", "controller")  # of a skin or a morph
        bind = element.find("skin/bind_shape_matrix")
        return Node(np.eye(4) if bind is None else _numbers(bind).reshape(4, 4), children=[instance(source, name)])

    @cache
    def node(element: Any, outer_name: str) -> Node:
        name, matrix, children = element.get("name", outer_name), np.eye(4), []
        for child in element:
            if child.tag == "node":
                children.append(node(child, name))
            elif child.tag == "instance_node":
                children.append(node(target(child.get("url"), "node"), name))
            elif child.tag in ("instance_geometry", "instance_controller"):
                children.append(instance(target(child.get("url"), child.tag.removeprefix("instance_")), name))
            elif child.tag in ("matrix", "translate", "rotate", "scale", "lookat", "skew"):
                matrix = matrix @ _transform(child)
        return Node(matrix, children=children)

    chosen = root.find("scene/instance_visual_scene")
    scene = root.find("*/visual_scene") if chosen is None else target(chosen.get("url"), "visual_scene")
    if scene is None:
        return Node(np.eye(4), children=[instance(geometry, "") for geometry in root.iterfind("*/geometry")])
    return Node(np.eye(4), children=[node(child, "") for child in scene.iterfind("node")])


def _numbers(element: Any) -> Array:
    return np.array(element.text.split(), float)


def _transform(element: Any) -> Array:
    values = _numbers(element)
    match element.tag:
        case "matrix":
            return values.reshape(4, 4)
        case "translate":
            return translation_matrix(values.reshape(3))
        case "scale":
            return np.diag([*values.reshape(3), 1.0])
        case "rotate":
            return rotation_matrix(np.radians(values[3]), values[:3]) if values[:3].any() else np.eye(4)
    if element.getparent().xpath(".//instance_geometry | .//instance_controller | .//instance_node"):
        raise Malformed(f"places geometry with <{element.tag}>, which cannot be read; export it with matrices")
    return np.eye(4)  # of a camera or a light


def _parts(geometry: Any) -> list[Part]:
    if (mesh := geometry.find("mesh")) is None:
        raise Malformed("has splines or solids, which cannot be read; export it as triangles")
    if mesh.find("polygons/ph") is not None:
        raise Malformed("has polygons with holes, which cannot be read; export it as triangles")
    _keep_only_positions(mesh)
    library = etree.tostring(geometry, with_tail=False)
    document = b'<COLLADA xmlns="%b"><library_geometries>%b</library_geometries></COLLADA>'
    (loaded,) = collada.Collada(io.BytesIO(document % (_NAMESPACE.encode(), library))).geometries
    parts = []
    for primitive in loaded.primitives:
        points, corners = primitive.vertex, primitive.vertex_index
        if np.abs(points).max() > _SINGLE_REACH:
            points = _numbers(mesh.find("source/float_array"))
        counts = getattr(primitive, "vcounts", np.full(corners.size // 3, 3))
        claimed = int(primitive.xmlnode.get("count") or 0)
        if len(counts) < claimed:
            raise Malformed(f"is damaged: a geometry has {len(counts):,} of the {claimed:,} faces that it claims")
        parts.append(Part.of_polygons("", points, corners, counts))
    return parts


def _keep_only_positions(mesh: Any) -> None:
    """Remove lines, empty primitives, and every source but the positions."""
    url = mesh.find("vertices/input[@semantic='POSITION']").get("source")
    for child in list(mesh):
        has_faces = child.tag in _FACES and any((indices.text or "").strip() for indices in child.iterfind("p"))
        if child.tag in _FACES and not has_faces and int(child.get("count") or 0):
            raise Malformed("is damaged: a geometry lacks the faces that it claims")
        if not (has_faces or child.tag == "vertices" or (child.tag == "source" and f"#{child.get('id')}" == url)):
            mesh.remove(child)
    for entry in mesh.findall("*/input"):
        if entry.get("semantic") in ("POSITION", "VERTEX"):
            continue
        if entry.getparent().tag == "vertices":
            entry.getparent().remove(entry)
        else:  # its offset still sets the stride of the indices, and pycollada does not check colours
            entry.attrib.update({"semantic": "COLOR", "source": url})
