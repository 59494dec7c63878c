"""The user's PX4 SITL build, flying our physics in lockstep over its HIL link."""

import os
import select
import socket
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import numpy as np

from nprim_flight.core.airframe import COMMAND_SIZE, Airframe
from nprim_flight.drivers.px4.messages import Message
from nprim_models.core.geometry import Array
from nprim_models.errors import InputError, NprimError
from nprim_sim_workers.core.processes import child
from nprim_sim_workers.sitl import hil
from nprim_sim_workers.sitl.body import Body
from nprim_sim_workers.sitl.codec import Codec
from nprim_sim_workers.sitl.own_odometry import waiting_datagrams
from nprim_sim_workers.sitl.setup import ORIGIN_DEG

_HIL_PORT = 4560  # PX4's simulator port for instance 0; each instance adds one to every port
_OUR_PORT = 14540  # to which PX4 sends its onboard MAVLink
_PX4_PORT = 14580  # on which PX4 listens for it
_SECOND_PORTS = 14030, 14280  # likewise for its second onboard link, which the odometry takes
_INSTANCES = 10  # that have ports of their own
_AIRFRAME = "10016"  # a quadrotor whose physics is outside PX4
_START_S = 30.0  # for PX4 to connect to the simulator
_STEP_TIMEOUT_S = 10.0  # for PX4 to answer one step
_ORIGINS = 3  # times that the global origin is sent, since nothing confirms it
_ORIGIN_EVERY_S = 0.5  # between those


def find_px4(path: Path) -> Path:
    """Return the PX4 program, given that program, its build folder or the source tree."""
    for program in (path, path / "bin/px4", path / "build/px4_sitl_default/bin/px4"):
        if program.is_file() and (program.resolve().parents[1] / "etc/init.d-posix/rcS").is_file():
            return program.resolve()
    raise InputError(f"{path} is not a PX4 SITL build: it has no bin/px4 beside etc/init.d-posix/rcS")


@contextmanager
def start_px4(
    program: Path,
    airframe: Airframe,
    parameters: Mapping[str, float],
    sensors: hil.Sensors,
    console: Path,
) -> Iterator["Px4"]:
    """Run PX4 with these parameters in a temporary folder, with its output in `console`, and end it afterwards."""
    with ExitStack() as stack:
        instance, listener, links = _claim_instance(stack)
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="nprim-px4-"))
        settings = {**hil.airframe_parameters(airframe), **parameters, "SDLOG_MODE": -1, "SDLOG_BACKEND": 0}
        environment = {name: value for name, value in os.environ.items() if not name.startswith("PX4_")}
        environment |= {f"PX4_PARAM_{name}": f"{value:g}" for name, value in settings.items()}
        environment |= {"PX4_SYS_AUTOSTART": _AIRFRAME, "PX4_SIM_HOST_ADDR": "127.0.0.1"}
        command = [str(program), "-d", "-i", str(instance), "-w", folder, str(program.parents[1] / "etc")]
        process = stack.enter_context(child(command, console, env=environment))
        yield Px4(stack.enter_context(_accept(listener, process, console)), links, instance, airframe, sensors)


def _claim_instance(stack: ExitStack) -> tuple[int, socket.socket, list[socket.socket]]:
    """Bind the ports of a free PX4 instance. Instance 0 is left for the user's own PX4."""
    for instance in (1 + (os.getpid() + offset) % (_INSTANCES - 1) for offset in range(_INSTANCES - 1)):
        with suppress(OSError):
            links = [stack.enter_context(socket.socket(type=socket.SOCK_DGRAM)) for _ in range(2)]
            for link, port in zip(links, (_OUR_PORT, _SECOND_PORTS[0]), strict=True):
                link.bind(("127.0.0.1", port + instance))
                link.setblocking(False)
            return instance, stack.enter_context(socket.create_server(("127.0.0.1", _HIL_PORT + instance))), links
    raise NprimError("the ports of every PX4 instance are in use")


def _accept(listener: socket.socket, process: subprocess.Popen[bytes], console: Path) -> socket.socket:
    for _ in range(round(10 * _START_S)):
        if select.select([listener], [], [], 0.1)[0]:
            connection = listener.accept()[0]
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            return connection
        if process.poll() is not None:
            break
    raise NprimError(f"PX4 did not connect to the simulator; see {console}")


class Px4:
    """A running PX4 as the rig's autopilot."""

    def __init__(
        self,
        lockstep: socket.socket,
        links: list[socket.socket],
        instance: int,
        airframe: Airframe,
        sensors: hil.Sensors,
    ) -> None:
        self._lockstep, (self._mavlink, self._second_link), self._instance = lockstep, links, instance
        self._airframe, self._sensors = airframe, sensors
        self._codec, self._origins_left, self._origin_due_s = Codec(component=197), _ORIGINS if sensors.pose else 0, 0.0
        self._has_spoken = False
        self._command: Array | None = None

    def step(self, time_s: float, body: Body) -> Array:
        """Send the sensors' readings, and return the motors' command. Once PX4 has booted, every step waits for it."""
        if self._origins_left and self._has_spoken and time_s > self._origin_due_s:  # without an origin it has no Hold
            self._origins_left, self._origin_due_s = self._origins_left - 1, time_s + _ORIGIN_EVERY_S
            place = {"latitude": round(1e7 * ORIGIN_DEG[0]), "longitude": round(1e7 * ORIGIN_DEG[1])}
            origin = place | {"target_system": self._instance + 1}
            self._send(self._codec.encode(Message("SET_GPS_GLOBAL_ORIGIN", origin)))
        measured = list(self._sensors.measure(time_s, body))
        if self._origins_left:  # PX4 1.18.0-beta1 is 5,000 km off if it gets a pose before the origin
            measured = measured[-1:]
        try:
            self._lockstep.sendall(b"".join(map(self._codec.encode, measured)))
            while select.select([self._lockstep], [], [], 0 if self._command is None else _STEP_TIMEOUT_S)[0]:
                if not (content := self._lockstep.recv(4096)):
                    raise ConnectionError
                if answers := [
                    fields for name, fields in self._codec.decode(content) if name == "HIL_ACTUATOR_CONTROLS"
                ]:
                    self._command = hil.command_from(answers[-1]["controls"], self._airframe)
                    return self._command
        except ConnectionError:
            raise NprimError("PX4 has ended") from None
        if self._command is not None:
            raise NprimError("PX4 stopped answering the simulator")
        return np.zeros(COMMAND_SIZE)

    def exchange(self, datagrams: list[bytes]) -> list[bytes]:
        for datagram in datagrams:
            self._send(datagram)
        answers = waiting_datagrams(self._mavlink)
        self._has_spoken |= bool(answers)
        return answers

    def exchange_with_odometry(self, datagrams: list[bytes]) -> list[bytes]:
        for datagram in datagrams:
            self._second_link.sendto(datagram, ("127.0.0.1", _SECOND_PORTS[1] + self._instance))
        return waiting_datagrams(self._second_link)

    def _send(self, datagram: bytes) -> None:
        self._mavlink.sendto(datagram, ("127.0.0.1", _PX4_PORT + self._instance))
