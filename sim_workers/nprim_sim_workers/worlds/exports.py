"""A world's mesh in the forms that other programs read."""

import numpy as np

from nprim_models.core.geometry import Array
from nprim_sim_workers.worlds.mesh import FLOOR_TRIANGLES, closed_prism, triangulate
from nprim_sim_workers.worlds.movers import Movers
from nprim_sim_workers.worlds.world import World


def to_obj(corners: Array) -> str:
    """Return triangles (m, 3, 3) as a Wavefront OBJ file, each with the normal that Gazebo needs."""
    normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]).astype(float)
    lengths = np.linalg.norm(normals, axis=1, keepdims=True)
    rows = np.hstack([corners.reshape(-1, 9), normals / lengths.clip(1e-30)])[lengths[:, 0] > 0]
    triangle = "v %.4f %.4f %.4f\n" * 3 + "vn %.2f %.2f %.2f\nf -3//-1 -2//-1 -1//-1\n"
    return triangle * len(rows) % tuple(rows.ravel().tolist())


def to_usd(vertices: Array, triangles: Array, movers: Movers, is_animated: bool) -> str:
    """Return a USD file as text.

    Args:
        vertices: (n, 3) Of the mesh of all that is still.
        triangles: (m, 3) Likewise.
        movers: Each becomes a mesh of its own, named `Mover_0` and so on.
        is_animated: Whether they follow their paths, with a time code for each second. If not, all are at the origin.
    """
    meshes = [_usd_mesh("Surfaces", vertices, triangles)]
    for index, (is_round, half_size_m, path) in enumerate(movers.motions):
        meshes.append(_usd_mesh(f"Mover_{index}", *closed_prism(is_round, half_size_m), path if is_animated else None))
    end_s = max((path[-1, 0] for _, _, path in movers.motions if is_animated), default=None)
    clock = "" if end_s is None else f"    timeCodesPerSecond = 1\n    startTimeCode = 0\n    endTimeCode = {end_s}\n"
    return f"""#usda 1.0
(
    defaultPrim = "Forest"
    metersPerUnit = 1
    upAxis = "Z"
{clock})

def Xform "Forest"
{{
{"".join(meshes)}}}
"""


def _usd_mesh(name: str, vertices: Array, triangles: Array, path: Array | None = None) -> str:
    """It has a collider, since Isaac Lab's rays see only a mesh that can collide."""
    points, motion = "(%.4f, %.4f, %.4f), " * len(vertices) % tuple(vertices.ravel().tolist()), ""
    if path is not None:
        samples = "%.6f: (%.4f, %.4f, %.4f), " * len(path) % tuple(path.ravel().tolist())
        motion = f"""        double3 xformOp:translate.timeSamples = {{{samples}}}
        uniform token[] xformOpOrder = ["xformOp:translate"]
"""
    return f"""    def Mesh "{name}" (prepend apiSchemas = ["PhysicsCollisionAPI", "PhysicsMeshCollisionAPI"])
    {{
        uniform token physics:approximation = "none"
        uniform token subdivisionScheme = "none"
        int[] faceVertexCounts = {[3] * len(triangles)}
        int[] faceVertexIndices = {triangles.ravel().tolist()}
        point3f[] points = [{points.removesuffix(", ")}]
{motion}    }}
"""


def surface_points(world: World) -> Array:
    """Return the centre of each voxel, or points on each solid, and on the movers at time zero. The floor has none."""
    from nprim_sim_workers.worlds.clouds.reading import Cloud

    if world.voxels:
        on_movers = [surface_points(World(movers=world.movers))] if world.movers else []
        return np.concatenate([world.voxels.centres(), *on_movers])
    vertices, triangles = triangulate(world, time_s=0.0)
    points = Cloud(vertices, triangles[FLOOR_TRIANGLES:]).surfaces()[4:]
    return points[np.unique(np.floor(points / 0.05).astype(np.int64) @ [2**42, 2**21, 1], return_index=True)[1]]
