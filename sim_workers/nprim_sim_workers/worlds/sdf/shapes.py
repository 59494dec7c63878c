"""An SDF `<geometry>` as triangles, in its own frame."""

from functools import cache, reduce
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np

from nprim_models.core.geometry import Array
from nprim_models.errors import InputError, shortened
from nprim_sim_workers.worlds.clouds import meshes
from nprim_sim_workers.worlds.clouds.meshes import solids
from nprim_sim_workers.worlds.clouds.meshes.parts import Part, joined, require_few_triangles
from nprim_sim_workers.worlds.clouds.records import Malformed
from nprim_sim_workers.worlds.sdf.markup import flag_of, number_of, numbers_of, text_of

NOTHING = Part("", np.empty((0, 3)), np.empty((0, 3), int))


class Shapes:
    """Makes geometries into triangles, and reads each file once.

    Attributes:
        files: The meshes and heightmaps that were read.
    """

    def __init__(self) -> None:
        self.files: list[Path] = []
        self._contents = cache(meshes.read_parts)

    def of(self, geometry: Element) -> Part:
        """Return a geometry's triangles, or raise `InputError`. A plane is as large as it is drawn."""
        if not len(geometry) or (shape := geometry[0]).tag == "empty":
            return NOTHING
        try:
            match shape.tag:
                case "mesh":
                    return self._mesh(shape)
                case "heightmap":
                    return self._heightmap(shape)
                case "polyline":
                    return _extruded(geometry.findall("polyline"))
            return _primitive(shape)
        except Malformed as error:
            raise InputError(f"{text_of(shape, 'uri') or f'a <{shape.tag}>'} {error}") from None
        except OSError as error:
            raise InputError(f"cannot read {text_of(shape, 'uri')}: {error.strerror or error}") from None

    def _file(self, shape: Element) -> Path:
        if not (uri := text_of(shape, "uri")):
            raise Malformed("has no <uri>")
        self.files.append(Path(uri))
        return Path(uri)

    def _mesh(self, shape: Element) -> Part:
        """As Gazebo has it: in the file's unit, but with its axes as they are, whichever of them it says is up."""
        parts, unit_m, _, other_files = self._contents(self._file(shape))
        self.files += other_files
        name = text_of(shape, "submesh/name")
        if not (parts := [part for part in parts if name in ("", part.name)]):
            raise Malformed(f"has no submesh named {shortened(name)!r}")
        whole = joined(parts)
        if name and flag_of(shape, "submesh/center", False):
            used = whole.points[np.unique(whole.triangles)]
            whole = whole._replace(points=whole.points - (used.min(axis=0) + used.max(axis=0)) / 2)
        return whole.transformed(np.diag([*(unit_m or 1.0) * numbers_of(shape, "scale", 1, 1, 1), 1.0]))

    def _heightmap(self, shape: Element) -> Part:
        """The image's top row is at +y, and its brightest pixel is as high as the heightmap's size."""
        from PIL import Image, UnidentifiedImageError

        try:
            with Image.open(self._file(shape)) as image:
                require_few_triangles(2 * (image.width - 1) * (image.height - 1))
                is_elevation = image.format == "TIFF"
                pixels = np.atleast_3d(np.asarray(image.convert("RGB") if image.mode in "1P" else image, float))[..., 0]
        except (UnidentifiedImageError, Image.DecompressionBombError):
            raise Malformed("is not an image of a size that can be read; export it as a 16-bit PNG") from None
        if min(pixels.shape) < 2 or not np.isfinite(pixels).all():
            raise Malformed("has too few pixels, or gaps in its heights")
        if is_elevation and shape.find("size") is None:
            raise Malformed("needs a <size> in its <heightmap>, since its geographic extent is not read")
        pixels -= pixels.min() * is_elevation
        (width_m, length_m, height_m), (rows, columns) = numbers_of(shape, "size", 1, 1, 1), pixels.shape
        x, y = np.meshgrid(np.linspace(-0.5, 0.5, columns) * width_m, np.linspace(0.5, -0.5, rows) * length_m)
        points = np.stack([x, y, pixels * height_m / (pixels.max() or 1.0)], axis=-1).reshape(-1, 3)
        grid = np.arange(rows * columns).reshape(rows, columns)
        quads = np.stack([grid[:-1, :-1], grid[1:, :-1], grid[1:, 1:], grid[:-1, 1:]], axis=-1)
        return Part("", points + numbers_of(shape, "pos", 0, 0, 0), solids.halves(quads))


def plane_normal(plane: Element) -> Array:
    normal = numbers_of(plane, "normal", 0, 0, 1)
    if not normal.any():
        raise InputError("a <plane> has a normal of zero")
    return normal / np.linalg.norm(normal)


def _primitive(shape: Element) -> Part:
    """The defaults are SDF's."""
    tolerance_m = solids.TOLERANCE_M
    radius_m = abs(number_of(shape, "radius", 0.5 if shape.tag == "capsule" else 1.0))
    length_m = abs(number_of(shape, "length", 1.0))
    match shape.tag:
        case "box":
            return solids.box(np.abs(numbers_of(shape, "size", 1, 1, 1)))
        case "cylinder" | "cone":
            return solids.frustum(radius_m, radius_m * (shape.tag == "cylinder"), length_m, tolerance_m)
        case "sphere" | "capsule":
            return solids.capsule(radius_m, length_m * (shape.tag == "capsule"), tolerance_m)
        case "ellipsoid":
            return solids.ellipsoid(np.abs(numbers_of(shape, "radii", 1, 1, 1)), tolerance_m)
        case "plane":
            from trimesh.geometry import align_vectors

            rectangle = solids.rectangle(*numbers_of(shape, "size", 1, 1))
            return rectangle.transformed(align_vectors([0, 0, 1], plane_normal(shape)))
    raise InputError(f"<{shortened(shape.tag)}> is a kind of geometry that cannot be read; replace it with a mesh")


def _extruded(polylines: list[Element]) -> Part:
    """Upward from z = 0, by the first polyline's height. One outline within another is a hole."""
    import shapely

    outlines = [[numbers_of(point, ".", 0, 0) for point in polyline.iterfind("point")] for polyline in polylines]
    if min(map(len, outlines)) < 3:
        raise Malformed("has fewer than three points")
    areas = (shapely.make_valid(shapely.Polygon(one), method="structure", keep_collapsed=False) for one in outlines)
    area = shapely.orient_polygons(reduce(shapely.symmetric_difference, areas))
    if area.is_empty:
        raise Malformed("encloses no area")
    lid = shapely.get_coordinates(shapely.orient_polygons(shapely.constrained_delaunay_triangles(area)))
    lid, top = (
        np.pad(lid.reshape(-1, 4, 2)[:, :3], [(0, 0), (0, 0), (0, 1)]),
        (0, 0, number_of(polylines[0], "height", 1)),
    )
    corners = [lid[:, ::-1], lid + top]
    for ring in shapely.get_rings(shapely.get_parts(area)):
        low = np.pad(shapely.get_coordinates(ring), [(0, 0), (0, 1)])
        walls = np.stack([low[:-1], low[1:], low[1:] + top, low[:-1] + top], axis=1)
        corners.append(walls[:, solids.halves(np.arange(4))].reshape(-1, 3, 3))
    points = np.concatenate(corners).reshape(-1, 3)
    return Part("", points, np.arange(len(points)).reshape(-1, 3))
