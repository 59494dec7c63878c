"""Reads a USD stage with usd-core, as it is rendered at its earliest time: meshes, points, shapes and instances."""

from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from pxr import Tf, Usd, UsdGeom, UsdUtils

from nprim_models.core.geometry import Array
from nprim_models.errors import shortened
from nprim_sim_workers.worlds.clouds.meshes import solids
from nprim_sim_workers.worlds.clouds.meshes.parts import Contents, Node, Part, as_damage, require_few_nodes
from nprim_sim_workers.worlds.clouds.records import Malformed

_TIME = Usd.TimeCode.EarliestTime()
_SHAPE_TOLERANCE = 0.001  # of a curved shape's radius, since its size in metres differs between instances
_AXES = {"X": [2, 0, 1], "Y": [1, 2, 0], "Z": [0, 1, 2]}  # the coordinates in the order that turns z into that axis


def read(path: Path) -> Contents:
    """Return one part for each instance of each visible prim."""
    diagnostics = UsdUtils.CoalescingDiagnosticDelegate()  # keeps them off the console while it exists
    with as_damage(Tf.ErrorException):
        stage = Usd.Stage.Open(str(path))
        for error in stage.GetCompositionErrors():
            raise Malformed(f"is incomplete: {shortened(' '.join(str(error).split()), 300)}")
        parts = _scene(stage).flattened()
        unit_m, is_z_up = UsdGeom.GetStageMetersPerUnit(stage), UsdGeom.GetStageUpAxis(stage) == "Z"
    del diagnostics
    layers = {Path(layer.realPath) for layer in stage.GetUsedLayers() if layer.realPath} - {path.resolve()}
    return Contents(parts, unit_m, "z" if is_z_up else "y", sorted(filter(Path.is_file, layers)))


def _scene(stage: Any) -> Node:
    transforms = UsdGeom.XformCache(_TIME)

    @cache
    def node(prim: Any) -> Node:
        if _value(prim, "visibility") == "invisible" or _value(prim, "purpose") in ("guide", "proxy"):
            return Node(np.eye(4))
        matrix, ignores_parents = transforms.GetLocalTransformation(prim)
        if ignores_parents:
            matrix *= transforms.GetParentToWorldTransform(prim).GetInverse()
        if prim.IsA(UsdGeom.PointInstancer):
            return Node(np.array(matrix).T, children=instances(UsdGeom.PointInstancer(prim)))
        children = (prim.GetPrototype() if prim.IsInstance() else prim).GetChildren()
        return Node(np.array(matrix).T, [_part(prim)] if prim.IsA(UsdGeom.Gprim) else [], list(map(node, children)))

    def instances(instancer: Any) -> list[Node]:
        indices = instancer.GetProtoIndicesAttr().Get(_TIME) or []
        require_few_nodes(len(indices))
        prototypes = [stage.GetPrimAtPath(target) for target in instancer.GetPrototypesRel().GetTargets()]
        if not all(prototypes):
            raise Malformed(f"lacks a prototype of {instancer.GetPath()}")
        matrices = instancer.ComputeInstanceTransformsAtTime(
            _TIME, _TIME, instancer.ExcludeProtoXform, instancer.IgnoreMask
        )
        shown = instancer.ComputeMaskAtTime(_TIME) or [True] * len(indices)
        return [
            Node(matrix.T, children=[node(prototypes[index])])
            for matrix, index, is_shown in zip(np.array(matrices), indices, shown, strict=True)
            if is_shown
        ]

    return Node(np.eye(4), children=list(map(node, stage.GetPseudoRoot().GetChildren())))


def _value(prim: Any, name: str, default: Any = None) -> Any:
    value = prim.GetAttribute(name).Get(_TIME) if prim.HasAttribute(name) else None
    return default if value is None else value


def _part(prim: Any) -> Part:
    if prim.IsA(UsdGeom.Mesh):
        return _mesh(prim)
    if prim.IsA(UsdGeom.Points):
        return Part.checked(prim.GetName(), _value(prim, "points", ()))
    _, points, triangles = _shape(prim)
    return Part(prim.GetName(), points[:, _AXES[_value(prim, "axis", "Z")]], triangles)


def _mesh(prim: Any) -> Part:
    counts: Array = np.array(_value(prim, "faceVertexCounts", ()), int)
    part = Part.of_polygons(prim.GetName(), _value(prim, "points", ()), _value(prim, "faceVertexIndices", ()), counts)
    is_hole = np.isin(np.arange(len(counts)), np.array(_value(prim, "holeIndices", ()), int))
    triangles = part.triangles[np.repeat(~is_hole, (counts - 2).clip(0))]
    return part._replace(triangles=triangles[:, ::-1] if _value(prim, "orientation") == "leftHanded" else triangles)


def _shape(prim: Any) -> Part:
    radius, height = _value(prim, "radius", 0.0), _value(prim, "height", 0.0)
    bottom, top = _value(prim, "radiusBottom", radius), _value(prim, "radiusTop", radius)
    tolerance = _SHAPE_TOLERANCE * (max(bottom, top) or 1.0)
    match kind := prim.GetTypeName():
        case "Cube":
            return solids.box(_value(prim, "size"))
        case "Plane":
            width, length = _value(prim, "width"), _value(prim, "length")
            return solids.rectangle(*((width, length) if _value(prim, "axis") == "Z" else (length, width)))
        case "Cylinder" | "Cylinder_1":
            return solids.frustum(bottom, top, height, tolerance)
        case "Cone":
            return solids.frustum(radius, 0.0, height, tolerance)
        case "Sphere" | "Capsule" | "Capsule_1" if bottom == top:
            return solids.capsule(top, height, tolerance)
    raise Malformed(f"has a {kind} at {shortened(str(prim.GetPath()))}, which cannot be read; convert it to a mesh")
