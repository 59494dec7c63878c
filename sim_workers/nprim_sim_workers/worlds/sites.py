"""A site is the world that was made of a user's file: a scan, a mesh or a Gazebo world."""

from functools import lru_cache

import zstandard

from nprim_sim_workers.worlds.clouds.scan_site import ScanSite
from nprim_sim_workers.worlds.mesh_site import MeshSite

Site = ScanSite | MeshSite


@lru_cache(4)
def decode_site(content: bytes) -> Site:
    """Read what a site's `encode` wrote."""
    return (MeshSite if content.startswith(zstandard.FRAME_HEADER) else ScanSite).decode(content)
