"""A gz-sim server inside this process, stepped one step at a time."""

import tempfile
import uuid
from pathlib import Path
from typing import Any

import gz.math  # before gz.sim, which returns its types
import gz.sim
from gz.msgs.boolean_pb2 import Boolean
from gz.msgs.entity_factory_pb2 import EntityFactory
from gz.msgs.entity_pb2 import Entity
from gz.transport import Node

from nprim_models.errors import NprimError
from nprim_sim_workers.backends.gazebo import isolation, sdf

_SERVICE_TIMEOUT_MS = 10_000  # the server is in this process, so only a stalled machine takes this long


class GazeboError(NprimError):
    """Gazebo is not doing what it was asked to."""


class Server:
    def __init__(self, renders: bool) -> None:
        isolation.prepare_environment()
        self.node = Node()
        isolation.close_discovery()
        self.steps = 0
        self.ecm: Any = None  # Gazebo's entity component manager, to read and write between steps
        self._name = f"nprim_{uuid.uuid4().hex}"
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "world.sdf")
            path.write_text(sdf.world(self._name, renders), encoding="utf-8")
            self._fixture = gz.sim.TestFixture(str(path))
            # Only a hook is shown the entities. With this one, no Python runs inside a step.
            self._fixture.on_reset(lambda _, ecm: setattr(self, "ecm", ecm))
            self._fixture.finalize()
            self._server = self._fixture.server()
            self.step()
        self._server.reset_all()
        self.step()  # takes the request
        self.step()  # carries it out, and sets the clock to zero
        self.steps = 0
        if self.ecm is None:
            raise GazeboError("Gazebo did not reset its world; `make env` installs the tested release")

    def step(self) -> None:
        if not self._server.run(True, 1, False):
            raise GazeboError("Gazebo's server has stopped")
        self.steps += 1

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
