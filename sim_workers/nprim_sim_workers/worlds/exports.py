"""A world's mesh in the forms that other programs read."""

import numpy as np

from nprim_models.core.geometry import Array
from nprim_sim_workers.worlds.mesh import triangulate
from nprim_sim_workers.worlds.world import World

_FLOOR_TRIANGLES = 2  # the first of a mesh


def to_obj(vertices: Array, triangles: Array) -> str:
    """Return a Wavefront OBJ file. Gazebo needs normals and a lidar ignores them, so one serves every face."""
    vertex_lines = "v %.4f %.4f %.4f\n" * len(vertices) % tuple(vertices.ravel().tolist())
    face_lines = "f %d//1 %d//1 %d//1\n" * len(triangles) % tuple((triangles + 1).ravel().tolist())
    return f"{vertex_lines}vn 0 0 1\n{face_lines}"


def to_usd(vertices: Array, triangles: Array) -> str:
    """Return a USD file as text. It has a collider, since Isaac Lab's rays see only a mesh that can collide."""
    points = "(%.4f, %.4f, %.4f), " * len(vertices) % tuple(vertices.ravel().tolist())
    return f"""#usda 1.0
(
    defaultPrim = "Forest"
    metersPerUnit = 1
    upAxis = "Z"
)

def Xform "Forest"
{{
    def Mesh "Surfaces" (prepend apiSchemas = ["PhysicsCollisionAPI", "PhysicsMeshCollisionAPI"])
    {{
        uniform token physics:approximation = "none"
        uniform token subdivisionScheme = "none"
        int[] faceVertexCounts = {[3] * len(triangles)}
        int[] faceVertexIndices = {triangles.ravel().tolist()}
        point3f[] points = [{points.removesuffix(", ")}]
    }}
}}
"""


def surface_points(world: World) -> Array:
    """Return the centre of each voxel, or points on each solid. The endless floor has none."""
    from nprim_sim_workers.worlds.clouds.reading import Cloud

    if world.voxels:
        return world.voxels.centres()
    vertices, triangles = triangulate(world)
    points = Cloud(vertices, triangles[_FLOOR_TRIANGLES:]).surfaces()[4:]
    return points[np.unique(np.floor(points / 0.05).astype(np.int64) @ [2**42, 2**21, 1], return_index=True)[1]]
