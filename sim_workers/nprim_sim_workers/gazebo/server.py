"""A gz-sim server inside this process, stepped one step at a time."""

import tempfile
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gz.math  # before gz.sim, which returns its types
import gz.sim
from gz.msgs.boolean_pb2 import Boolean
from gz.msgs.entity_factory_pb2 import EntityFactory
from gz.msgs.entity_pb2 import Entity
from gz.transport import Node

from nprim_models.errors import NprimError
from nprim_sim_workers.gazebo import isolation, sdf

Hook = Callable[[Any], None]  # takes Gazebo's entity component manager

_SERVICE_TIMEOUT_MS = 10_000


class GazeboError(NprimError):
    """Gazebo is not doing what it was asked to."""


class Server:
    def __init__(self, renders: bool) -> None:
        isolation.prepare_environment()
        self.node = Node()
        isolation.close_discovery()
        self.steps = 0
        self._name = f"nprim_{uuid.uuid4().hex}"
        self._hooks: list[Hook | None] = [None, None]
        self._error: BaseException | None = None
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "world.sdf")
            path.write_text(sdf.world(self._name, renders), encoding="utf-8")
            self._fixture = gz.sim.TestFixture(str(path))
            self._fixture.on_pre_update(lambda _, ecm: self._call(0, ecm))
            self._fixture.on_update(lambda _, ecm: self._call(1, ecm))  # runs after the physics system's update
            self._fixture.finalize()
            self._server = self._fixture.server()
            self.step()

    def step(self, before: Hook | None = None, after: Hook | None = None) -> None:
        """One physics step, with a hook on either side."""
        self._hooks = [before, after]
        running = self._server.run(True, 1, False)
        self.steps += 1
        error, self._error = self._error, None
        if error:
            raise error
        if not running:
            raise GazeboError("Gazebo's server has stopped")

    def create(self, model_sdf: str) -> None:
        """The model exists after the next step."""
        self._request("create", EntityFactory(sdf=model_sdf))

    def remove(self, model: str) -> None:
        self._request("remove", Entity(name=model, type=Entity.MODEL))

    def _request(self, service: str, message: Any) -> None:
        name = f"/world/{self._name}/{service}"
        answered, reply = self.node.request(name, message, type(message), Boolean, _SERVICE_TIMEOUT_MS)
        if not (answered and reply.data):
            raise GazeboError(f"Gazebo did not carry out a request to {service} a model")

    def _call(self, hook: int, ecm: Any) -> None:
        try:
            if function := self._hooks[hook]:
                function(ecm)
        except BaseException as error:  # one that crossed into Gazebo would abort the process
            self._error = error
