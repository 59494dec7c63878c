"""Point clouds and meshes from files, and the worlds that they become."""

from typing import Literal

TEXT_SUFFIXES = (".xyz", ".txt", ".csv", ".pts", ".asc")
MESH_READERS = {  # the modules of `meshes`, which are imported on demand since each brings a large library
    ".obj": "obj",
    ".stl": "stl",
    **dict.fromkeys((".gltf", ".glb"), "gltf"),
    ".dae": "dae",
    **dict.fromkeys((".usd", ".usda", ".usdc", ".usdz"), "usd"),
}
SUFFIXES = (".pcd", ".ply", ".las", ".laz", ".e57", *TEXT_SUFFIXES, *MESH_READERS)

Unit = Literal["m", "cm", "mm", "ft"]
Up = Literal["z", "y", "-z"]  # the file's axis that points up
