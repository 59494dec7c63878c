import numpy as np

from nprim_sim_workers.worlds.ray_caster import cast
from nprim_sim_workers.worlds.voxels import Voxels
from nprim_sim_workers.worlds.world import World


def test_rays_with_origins_of_their_own_meet_what_each_would_alone():
    rng, voxels = np.random.default_rng(0), Voxels.empty((-4.0, -4.0, 0.0), 0.2, np.array([40, 40, 20]))
    voxels.fill(rng.integers(0, (10, 40, 20), (800, 3)))
    world = World(
        cylinders=np.array([[2.0, 0.5, 0.2, 2.5], [0.0, -6.1, 0.2, 9]]),
        columns=np.array([[0.5, 2.0, 0.6, 0.2, 0.7, 1.8]]),
        capsules=np.array([[1.0, -2.0, 1.0, 2.0, -1.0, 3.0, 0.1], [6.1, -1.0, 2.0, 6.1, 1.0, 2.0, 0.2]]),
        voxels=voxels,
    )
    origin, offsets, rays = np.array([0.0, 0.0, 2.0]), rng.uniform(-0.4, 0.4, (5000, 3)), rng.normal(size=(5000, 3))
    rays /= np.linalg.norm(rays, axis=1, keepdims=True)
    alone = [cast(world, origin + offset, ray[None], 6.0)[0] for offset, ray in zip(offsets, rays, strict=True)]
    np.testing.assert_allclose(cast(world, origin, rays, 6.0, offsets), alone, atol=1e-9)
    assert not np.allclose(cast(world, origin, rays, 6.0), alone, atol=0.05)
