"""A world as one triangle mesh, for simulators that draw. Its surfaces lie within 1 cm of the true ones."""

import numpy as np

from nprim_models.geometry import Array
from nprim_sim_workers.worlds.world import World

_CYLINDER_SIDES = 24
_CAPSULE_SIDES = 6
_FLOOR_HALF_M = 2000.0


def triangulate(world: World) -> tuple[Array, Array]:
    """Vertices (n, 3), and triangles (m, 3) that wind anticlockwise seen from outside."""
    floor = _FLOOR_HALF_M * np.array([[-1.0, -1, 0], [1, -1, 0], [1, 1, 0], [-1, 1, 0]])
    vertices, triangles = [floor], [np.array([[0, 1, 2], [0, 2, 3]])]
    for prisms, capped in ((_cylinders(world), True), (_columns(world), True), (_capsules(world), False)):
        count, _, sides, _ = prisms.shape
        firsts = sum(map(len, vertices)) + 2 * sides * np.arange(count)
        triangles.append((firsts[:, None, None] + _prism_triangles(sides, capped)).reshape(-1, 3))
        vertices.append(prisms.reshape(-1, 3))
    return np.concatenate(vertices), np.concatenate(triangles)


def to_obj(vertices: Array, triangles: Array) -> str:
    """Gazebo needs normals, and a lidar ignores them: one serves every face."""
    vertex_lines = "v %.4f %.4f %.4f\n" * len(vertices) % tuple(vertices.ravel().tolist())
    face_lines = "f %d//1 %d//1 %d//1\n" * len(triangles) % tuple((triangles + 1).ravel().tolist())
    return f"{vertex_lines}vn 0 0 1\n{face_lines}"


def _prism_triangles(sides: int, capped: bool) -> Array:
    low = np.arange(sides)
    beside = (low + 1) % sides
    walls = [np.column_stack([low, beside, beside + sides]), np.column_stack([low, beside + sides, low + sides])]
    lid = sides + np.column_stack([0 * low, low, beside])[1:-1]
    return np.concatenate([*walls, lid] if capped else walls)


def _polygon(sides: int) -> Array:
    """(sides, 2): as far outside the unit circle at its corners as inside it at its edges."""
    angles = np.linspace(0, 2 * np.pi, sides, endpoint=False)
    return np.column_stack([np.cos(angles), np.sin(angles)]) * 2 / (1 + np.cos(np.pi / sides))


def _upright(outlines: Array, heights: Array) -> Array:
    """(n, 2, sides, 3): each prism's lower and upper outline."""
    prisms = np.zeros((len(outlines), 2, outlines.shape[1], 3))
    prisms[..., :2] = outlines[:, None]
    prisms[:, 1, :, 2] = heights[:, None]
    return prisms


def _cylinders(world: World) -> Array:
    cylinders = world.cylinders
    return _upright(cylinders[:, None, :2] + cylinders[:, None, 2:3] * _polygon(_CYLINDER_SIDES), cylinders[:, 3])


def _columns(world: World) -> Array:
    columns = world.columns
    corners = columns[:, None, 2:4] * [[-1, -1], [1, -1], [1, 1], [-1, 1]]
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
