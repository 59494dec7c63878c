"""A world as one triangle mesh, for simulators that draw. Its surfaces lie within 1 cm of the true ones."""

from itertools import product

import numpy as np
from numpy.typing import ArrayLike

from nprim_models.core.geometry import Array
from nprim_models.errors import InputError
from nprim_sim_workers.worlds.voxels import Voxels
from nprim_sim_workers.worlds.world import World

FLOOR_TRIANGLES = 2  # the first of a mesh
_CYLINDER_SIDES = 24  # of the prism that stands for one
_CAPSULE_SIDES = 6  # likewise; rings and wires are thin
_MAX_RENDERED = 2_000_000  # triangles that Isaac Lab's own lidar is given
_SQUARE = ((-1, -1), (1, -1), (1, 1), (-1, 1))  # its corners, anticlockwise
_FLOOR_HALF_M = 2000.0  # half the side of the square that stands for the endless floor


def for_lidar(world: World) -> tuple[Array, Array]:
    """Return the mesh of all that is still, or raise `InputError` if it is too large for a simulator's own lidar."""
    vertices, triangles = triangulate(world)
    if len(triangles) > _MAX_RENDERED:
        raise InputError(f"the world has {len(triangles):,} triangles, too many for this lidar; add --fast-lidar")
    return vertices, triangles


def obstacle_triangles(world: World, time_s: float | None = None) -> tuple[Array, Array]:
    """Return the corners (m, 3, 3) of what rays meet, less the floor, and of what only the judge knows."""
    vertices, triangles = triangulate(world, time_s)
    unseen = world.surfaces.unseen.corners if world.surfaces else np.empty((0, 3, 3), np.float32)
    return vertices.astype(np.float32)[triangles[FLOOR_TRIANGLES:]], unseen


def triangulate(world: World, time_s: float | None = None) -> tuple[Array, Array]:
    """Return vertices (n, 3), and triangles (m, 3) that wind anticlockwise seen from outside.

    With a time, the movers are part of the mesh, where they are then.
    """
    floor = _FLOOR_HALF_M * np.array([[-1.0, -1, 0], [1, -1, 0], [1, 1, 0], [-1, 1, 0]])
    vertices, triangles = [floor], [np.array([[0, 1, 2], [0, 2, 3]])]
    for prisms, capped in ((_cylinders(world), True), (_columns(world), True), (_capsules(world), False)):
        count, _, sides, _ = prisms.shape
        firsts = sum(map(len, vertices)) + 2 * sides * np.arange(count)
        triangles.append((firsts[:, None, None] + _prism_triangles(sides, capped)).reshape(-1, 3))
        vertices.append(prisms.reshape(-1, 3))
    floating = [(False, box[3:], box[:3]) for box in world.boxes]
    if time_s is not None:
        floating += zip(world.movers.is_round, world.movers.half_sizes_m, world.movers.centres_at(time_s), strict=True)
    for is_round, half_size_m, centre in floating:
        corners, faces = closed_prism(is_round, half_size_m)
        triangles.append(sum(map(len, vertices)) + faces)
        vertices.append(centre + corners)
    if world.voxels:
        quads = _faces(world.voxels)
        firsts = sum(map(len, vertices)) + 4 * np.arange(len(quads))
        triangles.append((firsts[:, None, None] + triangles[0]).reshape(-1, 3))
        vertices.append(quads.reshape(-1, 3))
    if world.surfaces:
        corners = world.surfaces.seen.corners.reshape(-1, 3)
        triangles.append(sum(map(len, vertices)) + np.arange(len(corners)).reshape(-1, 3))
        vertices.append(corners)
    return np.concatenate(vertices), np.concatenate(triangles)


def closed_prism(is_round: bool, half_size_m: ArrayLike) -> tuple[Array, Array]:
    """Return the mesh of an upright cylinder or a box that is centred on the origin, with its underside."""
    outline = _polygon(_CYLINDER_SIDES) if is_round else np.array(_SQUARE)
    sides = len(outline)
    vertices = np.column_stack([np.tile(outline, (2, 1)), np.repeat([-1.0, 1.0], sides)]) * half_size_m
    triangles = _prism_triangles(sides, capped=True)
    return vertices, np.vstack([triangles, triangles[2 * sides :, ::-1] - sides])


def _faces(voxels: Voxels) -> Array:
    """Return (n, 4, 3): the voxels' exposed faces, with those in a row joined."""
    cells, quads = voxels.cells(), []
    for axis, sign in product(range(3), (-1, 1)):
        out, across, along = np.roll(np.eye(3, dtype=np.int32), -axis, axis=0)
        faces = cells[~voxels.are_solid(cells + sign * out)] + out * (sign > 0)
        faces = faces[np.lexsort([faces @ along, faces @ across, faces @ out])]
        is_first = np.append(True, (np.diff(faces, axis=0) != along).any(axis=1))
        firsts, lasts = faces[is_first], faces[np.roll(is_first, -1)] + along
        quads.append(np.stack([firsts, firsts + across, lasts + across, lasts][::sign], axis=1))
    return np.concatenate(quads) * voxels.cell_m + voxels.corner


def _prism_triangles(sides: int, capped: bool) -> Array:
    low = np.arange(sides)
    beside = (low + 1) % sides
    walls = [np.column_stack([low, beside, beside + sides]), np.column_stack([low, beside + sides, low + sides])]
    lid = sides + np.column_stack([0 * low, low, beside])[1:-1]
    return np.concatenate([*walls, lid] if capped else walls)


def _polygon(sides: int) -> Array:
    """Return (sides, 2): a polygon as far outside the unit circle at its corners as inside it at its edges."""
    angles = np.linspace(0, 2 * np.pi, sides, endpoint=False)
    return np.column_stack([np.cos(angles), np.sin(angles)]) * 2 / (1 + np.cos(np.pi / sides))


def _upright(outlines: Array, heights: Array) -> Array:
    """Return (n, 2, sides, 3): each prism's lower and upper outline."""
    prisms = np.zeros((len(outlines), 2, outlines.shape[1], 3))
    prisms[..., :2] = outlines[:, None]
    prisms[:, 1, :, 2] = heights[:, None]
    return prisms


def _cylinders(world: World) -> Array:
    cylinders = world.cylinders
    return _upright(cylinders[:, None, :2] + cylinders[:, None, 2:3] * _polygon(_CYLINDER_SIDES), cylinders[:, 3])


def _columns(world: World) -> Array:
    columns = world.columns
    corners = columns[:, None, 2:4] * _SQUARE
    turned = (corners[..., 0] + 1j * corners[..., 1]) * np.exp(1j * columns[:, 4:5])
    return _upright(columns[:, None, :2] + np.stack([turned.real, turned.imag], axis=-1), columns[:, 5])


def _capsules(world: World) -> Array:
    """Open tubes, a little longer than their axes so that those of a chain overlap at the joints."""
    a, b, radii = world.capsules[:, :3], world.capsules[:, 3:6], world.capsules[:, 6:]
    axes = (b - a) / np.linalg.norm(b - a, axis=1, keepdims=True)
    across = np.cross(axes, np.eye(3)[np.abs(axes).argmin(axis=1)])
    across /= np.linalg.norm(across, axis=1, keepdims=True)
    outlines = radii[:, None] * (_polygon(_CAPSULE_SIDES) @ np.stack([across, np.cross(axes, across)], axis=1))
    ends = np.stack([a - axes * radii / 4, b + axes * radii / 4], axis=1)
    return ends[:, :, None] + outlines[:, None]
