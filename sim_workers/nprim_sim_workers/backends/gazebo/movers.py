"""A world's movers in Gazebo: a model each, which is put in its place before the lidar looks."""

import uuid

import gz.sim
from gz.math import Pose3d

from nprim_sim_workers.backends.gazebo import sdf
from nprim_sim_workers.backends.gazebo.server import Server
from nprim_sim_workers.worlds.movers import Movers


class MoverModels:
    """Creates the models. They exist after the server's next step."""

    def __init__(self, server: Server, movers: Movers) -> None:
        self._server, self._movers = server, movers
        self._names = [f"mover_{uuid.uuid4().hex}" for _ in range(len(movers))]
        self._models: list[gz.sim.Model] = []
        for name, (is_round, half_size_m, _) in zip(self._names, movers.motions, strict=True):
            server.create(sdf.mover(name, is_round, half_size_m))

    def place(self, time_s: float) -> None:
        """Move them, in the coming step, to where they are at this time."""
        ecm = self._server.ecm
        if len(self._models) < len(self._names):
            self._models = [self._server.model(name) for name in self._names]
        for model, centre in zip(self._models, self._movers.centres_at(time_s).tolist(), strict=True):
            model.set_world_pose_cmd(ecm, Pose3d(*centre, 0, 0, 0))

    def remove(self) -> None:
        for name in self._names:
            self._server.remove(name)
