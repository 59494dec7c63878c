"""A gz-sim server inside this process, stepped one step at a time."""

import tempfile
import uuid
from pathlib import Path
from typing import Any

import gz.math  # before gz.sim, which returns its types
import gz.sim
from gz.msgs.boolean_pb2 import Boolean
from gz.msgs.clock_pb2 import Clock
from gz.msgs.entity_factory_pb2 import EntityFactory
from gz.msgs.entity_pb2 import Entity
from gz.msgs.wind_pb2 import Wind
from gz.transport import Node

from nprim_models.core.geometry import Array
from nprim_models.errors import NprimError
from nprim_sim_workers.backends.gazebo import isolation, sdf
from nprim_sim_workers.backends.gazebo.feed import Feed

_SERVICE_TIMEOUT_MS = 10_000  # the server is in this process, so only a stalled machine takes this long


class GazeboError(NprimError):
    """Gazebo is not doing what it was asked to."""


class Server:
    """Its `display` has the variables with which a window finds the user's screen."""

    def __init__(self, renders: bool, is_watched: bool = False) -> None:
        self.is_watched, self.has_imu, self.display = is_watched, False, isolation.prepare_environment()
        self.node = Node()
        if not is_watched:  # a window is another process, which finds this one by discovery
            isolation.close_discovery()
        self.steps = 0
        self.ecm: Any = None  # Gazebo's entity component manager, to read and write between steps
        self._name = f"nprim_{uuid.uuid4().hex}"
        self._clock = Feed(self.node, f"/world/{self._name}/clock", Clock)
        self._wind, self._wind_W = self.node.advertise(f"/world/{self._name}/wind", Wind), [0.0, 0.0, 0.0]
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "world.sdf")
            path.write_text(sdf.world(self._name, renders, is_watched), encoding="utf-8")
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

    def step(self, count: int = 1) -> None:
        if not self._server.run(True, count, False):
            raise GazeboError("Gazebo's server has stopped")
        self.steps += count

    def flush(self) -> None:
        """Take a step, and return once all earlier steps' messages have come. They are delivered in order."""
        self._clock.listen(True)
        self.step()
        self._clock.wait_for(self.steps - 1, _SERVICE_TIMEOUT_MS / 1000)
        self._clock.listen(False)

    def blow(self, wind_W: Array) -> None:
        """Set the wind that the motor plugins feel."""
        if (values := wind_W.tolist()) != self._wind_W:
            self._wind.publish(Wind(linear_velocity=dict(zip("xyz", values, strict=True)), enable_wind=True))
            self._wind_W = values

    def start_imus(self) -> None:
        """Run the IMUs of the drones that are created from now on. It slows every step."""
        if not self.has_imu:
            self.create(sdf.imu_system())
            self.step()
            self.has_imu = True

    def model(self, name: str) -> Any:
        return gz.sim.Model(gz.sim.World(gz.sim.world_entity(self.ecm)).model_by_name(self.ecm, name))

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
