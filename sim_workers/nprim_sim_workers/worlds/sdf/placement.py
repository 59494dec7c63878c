"""Finds where each visual, collision and actor of an SDF file is. sdformat expands the includes and resolves the poses.

Its Python objects lack polylines and actors, and it loads files for meshes. So each geometry is first swapped for a
marker that holds its number, and each actor for a model with such a marker.
"""

from collections.abc import Iterator, Mapping
from typing import Any, Literal, NamedTuple
from xml.etree.ElementTree import Element, SubElement

import numpy as np

from nprim_models.core.geometry import Array
from nprim_sim_workers.worlds.sdf import poses
from nprim_sim_workers.worlds.sdf.classic import Saved
from nprim_sim_workers.worlds.sdf.documents import Documents, descendants

_UNSAVED = Saved(None, None)


class Placed(NamedTuple):
    role: Literal["visual", "collision"]
    element: Element  # a <geometry> or an <actor>, as it was written
    pose: Array  # (4, 4), which may also scale
    link: tuple[str, ...]  # the names from its outermost model down to its link
    is_static: bool


class Markers:
    """Puts markers into a file's trees, and finds them again in what sdformat has loaded of those."""

    def __init__(self, documents: Documents) -> None:
        self._elements: list[Element] = []
        for tree in documents.trees.values():
            for actor in [element for element in descendants(tree) if element.tag == "actor"]:
                self._mark_actor(actor)
            for element in list(descendants(tree)):
                if element.tag in ("visual", "collision") and element.get("name") != "nprim_actor":
                    for geometry in element.findall("geometry"):
                        self._mark(geometry, _copy_of(geometry))
                    element[:] = [child for child in element if child.tag in ("pose", "geometry")]
                elif element.tag == "link":  # sdformat refuses a wrong inertia, which Gazebo Classic took
                    element[:] = [child for child in element if child.tag != "inertial"]

    def find(self, model: Any, state: Mapping[tuple[str, ...], Saved], pose: Array | None = None) -> Iterator[Placed]:
        """Yield the shapes of an outermost model, which may be given another pose than its own.

        A saved state's poses are in the world's frame, and win over the model's.
        """
        own = poses.resolved(model) if pose is None else pose
        return self._within(model, state, (model.name(),), own, None, model.static())

    def _within(
        self,
        model: Any,
        state: Mapping[tuple[str, ...], Saved],
        names: tuple[str, ...],
        pose: Array,
        scale: Array | None,
        is_static: bool,
    ) -> Iterator[Placed]:
        saved_pose, own_scale = state.get(names, _UNSAVED)
        pose = pose if saved_pose is None else saved_pose
        scale = scale if own_scale is None else own_scale
        stretch = np.diag([*(np.ones(3) if scale is None else scale), 1.0])
        for link in map(model.link_by_index, range(model.link_count())):
            link_names = (*names, link.name())
            if (link_pose := state.get(link_names, _UNSAVED).pose) is None:
                link_pose = pose @ poses.resolved(link)
            for role in ("visual", "collision"):
                for shape in map(getattr(link, f"{role}_by_index"), range(getattr(link, f"{role}_count")())):
                    if marker := shape.geometry().sphere_shape():
                        shape_pose = link_pose @ stretch @ poses.resolved(shape)
                        yield Placed(
                            role, self._elements[round(marker.radius()) - 1], shape_pose, link_names, is_static
                        )
        for inner in map(model.model_by_index, range(model.model_count())):
            inner_pose = pose @ poses.resolved(inner)
            yield from self._within(
                inner, state, (*names, inner.name()), inner_pose, scale, is_static or inner.static()
            )

    def _mark(self, geometry: Element, original: Element) -> None:
        self._elements.append(original)
        geometry.clear()
        SubElement(SubElement(geometry, "sphere"), "radius").text = str(len(self._elements))

    def _mark_actor(self, actor: Element) -> None:
        original = _copy_of(actor)
        actor.tag, actor[:] = "model", actor.findall("pose")
        visual = SubElement(SubElement(actor, "link", name="link"), "visual", name="nprim_actor")
        self._mark(SubElement(visual, "geometry"), original)


def _copy_of(element: Element) -> Element:
    copy = Element(element.tag, element.attrib)
    copy.extend(element)
    return copy
