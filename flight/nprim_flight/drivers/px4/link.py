"""The MAVLink connection, on MAVSDK.

Setpoints and commands go through MavlinkDirect, which sends once when it is called. The Offboard plugin would repeat
the last setpoint for a hung program, and the Action plugin would repeat a mode change over the pilot's.
"""

import json
import os
import time
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from mavsdk import Autopilot, ComponentType, Configuration, ConnectionResult, Mavsdk
from mavsdk.logging import log_subscribe
from mavsdk.plugins.events import Events, EventsError
from mavsdk.plugins.mavlink_direct import MavlinkDirect, MavlinkDirectError, MavlinkMessage
from mavsdk.plugins.mavlink_direct_server import MavlinkDirectServer
from mavsdk.plugins.param import Param, ParamError

from nprim_flight.drivers.px4.messages import COMPANION, GROUND_STATION, SET_INTERVAL, Message, command
from nprim_flight.drivers.px4.telemetry import HEARD, STREAMS
from nprim_models.errors import InputError, NprimError

_AUTOPILOT_COMPONENT = 1  # MAV_COMP_ID_AUTOPILOT1
_USUAL_SYSTEM = 1  # the default of PX4's MAV_SYS_ID
_DISCOVERY_S = 20.0  # how long to wait for an autopilot's heartbeat
_PARAMETER_TRIES = 8  # of a request that the link may lose
_PARAMETER_ANSWER_S = 0.15  # three times the delay that the pre-flight allows the link


@contextmanager
def connect(url: str, component: int = COMPANION, heard: Sequence[str] = HEARD) -> Iterator["Link"]:
    """Open the link at this MAVSDK URL, and wait for a PX4 autopilot on it.

    Args:
        url: The connection.
        component: Our MAVLink component, if it is not the flight program's.
        heard: The messages to receive.
    """
    log_subscribe(lambda *_: True)  # MAVSDK would print to a terminal that may be stalled
    with _opened(url, _USUAL_SYSTEM, component) as (mavsdk, system):
        if (system_id := system.get_system_id()) == _USUAL_SYSTEM or component != COMPANION:
            yield Link(mavsdk, system, component, heard)
            return
    # A ground station hears and addresses only the aircraft's own system, and MAVSDK cannot change ours once it runs.
    with _opened(url, system_id, component) as (mavsdk, system):
        yield Link(mavsdk, system, component, heard)


@contextmanager
def _opened(url: str, system_id: int, component: int) -> Iterator[tuple[Any, Any]]:
    """Yield MAVSDK, as a component of this system, and the first autopilot that it hears."""
    configuration = Configuration.create_with_component_type(ComponentType.COMPANION_COMPUTER)
    configuration.system_id, configuration.component_id = system_id, component
    mavsdk = Mavsdk(configuration)
    try:
        if (result := mavsdk.add_any_connection(url)) != ConnectionResult.SUCCESS:
            raise InputError(f"cannot open {url}: {_why_not_open(url, result)}")
        deadline_s = time.monotonic() + _DISCOVERY_S
        while not (system := mavsdk.first_autopilot(0.2)):  # in short waits, which Ctrl-C can end
            if time.monotonic() > deadline_s:
                raise NprimError(
                    f"no autopilot was heard on {url} in {_DISCOVERY_S:g} s; check the cable and baud rate"
                )
        if system.autopilot_type() != Autopilot.PX4:
            raise NprimError(f"the autopilot on {url} is not PX4")
        yield mavsdk, system
    finally:
        mavsdk.destroy()


def _why_not_open(url: str, result: ConnectionResult) -> str:
    """Return the cause and its remedy. MAVSDK gives one result for every fault of a serial port, so the OS is asked."""
    scheme, _, address = url.partition("://")
    if result == ConnectionResult.CONNECTION_URL_INVALID:
        return "write it as serial:///dev/ttyTHS1:921600 or udpin://127.0.0.1:14540"
    if result == ConnectionResult.BAUDRATE_UNKNOWN:
        return "that is no standard baud rate; use the one set in PX4, such as 921600"
    if result == ConnectionResult.BIND_ERROR:
        return "another program has that port, or the address is not this computer's"
    if not scheme.startswith("serial"):
        return f"{result.name.lower().replace('_', ' ')}; check the address, and that the other end is listening"
    port = address.rpartition(":")[0]
    try:
        os.close(os.open(port, os.O_RDWR | os.O_NOCTTY | os.O_NONBLOCK))
    except PermissionError:
        cure = "join the dialout group (sudo usermod -aG dialout $USER), and log in again"
        return f"permission denied, as this user may not use {port}; {cure}"
    except FileNotFoundError:
        return f"{port} does not exist; check the cable, and the port's name under /dev"
    except OSError as error:
        return f"{error.strerror}; stop whatever else uses {port}, such as a serial console"
    return f"{port} is not a serial port that takes this baud rate"


class Link:
    """An open connection to one PX4 autopilot."""

    def __init__(self, mavsdk: Any, system: Any, component: int, heard: Sequence[str]) -> None:
        self._mavsdk, self._system, self._system_id = mavsdk, system, system.get_system_id()
        self._direct, self._events = MavlinkDirect(system), Events(system)
        self._inbox: deque[tuple[Any, float]] = deque(maxlen=1000)
        self._parameter_names: set[str] = set()
        self._direct.subscribe_message(
            "PARAM_VALUE", lambda message, _: self._parameter_names.add(json.loads(message.fields_json)["param_id"])
        )
        for name in heard:
            self._direct.subscribe_message(name, lambda message, _: self._inbox.append((message, time.monotonic())))
        self._server = MavlinkDirectServer(mavsdk.server_component_by_id(component))  # which hears every system
        self._from_anybody: deque[Any] = deque(maxlen=100)
        for name in ("HEARTBEAT", "COMMAND_LONG"):
            self._server.subscribe_message(name, lambda message, _: self._from_anybody.append(message))

    @property
    def autopilots(self) -> int:
        """The number of autopilots that have been heard on this link."""
        return sum(system.has_autopilot() for system in self._mavsdk.get_systems())

    def receive(self) -> Iterator[tuple[Message, float]]:
        """Yield the autopilot's messages since the last call, each with its arrival time on the monotonic clock."""
        for _ in range(len(self._inbox)):
            message, arrival_s = self._inbox.popleft()
            if (message.system_id, message.component_id) == (self._system_id, _AUTOPILOT_COMPONENT):
                yield Message(message.message_name, json.loads(message.fields_json)), arrival_s

    def receive_from_ground(self) -> Iterator[tuple[Message, dict[str, int]]]:
        """Yield ground stations' heartbeats and the commands to this program, each with the fields that reply to it."""
        for _ in range(len(self._from_anybody)):
            message = self._from_anybody.popleft()
            fields = json.loads(message.fields_json)
            is_for_us = (fields.get("target_system"), fields.get("target_component")) == (self._system_id, COMPANION)
            if is_for_us or fields.get("type") == GROUND_STATION:
                sender = {"target_system": message.system_id, "target_component": message.component_id}
                yield Message(message.message_name, fields), sender

    def broadcast(self, message: Message) -> None:
        """Send a message that has no target once. PX4 passes it on to its other ports, if they forward."""
        with suppress(MavlinkDirectError):
            self._direct.send_message(MavlinkMessage(message.name, 0, 0, 0, 0, json.dumps(message.fields)))

    def send(self, message: Message) -> None:
        """Send a message once, to the autopilot unless it names another target."""
        target = {"target_system": self._system_id, "target_component": _AUTOPILOT_COMPONENT}
        target = {name: message.fields.get(name, value) for name, value in target.items()}
        fields = json.dumps(message.fields | target, allow_nan=False)
        with suppress(MavlinkDirectError):  # a link that is down shows in the telemetry
            self._direct.send_message(MavlinkMessage(message.name, 0, 0, *target.values(), fields))

    def ask_for_streams(self) -> None:
        """Ask PX4 for each telemetry stream at the rate that the flight program needs."""
        for number, rate_hz in STREAMS.values():
            self.send(command(SET_INTERVAL, number, 1e6 / rate_hz))

    def read_parameters(self, types: Mapping[str, type]) -> dict[str, float]:
        """Read parameters, given their types by name. Those that this release of PX4 lacks are left out."""
        # Up to 1.17 it is silent about one that it lacks, and MAVSDK would wait 3 s for each. So all are sought first.
        for _ in range(_PARAMETER_TRIES):
            for name in types.keys() - self._parameter_names:
                self.send(Message("PARAM_REQUEST_READ", {"param_id": name, "param_index": -1}))
            time.sleep(_PARAMETER_ANSWER_S)
        plugin, values = Param(self._system), {}
        for name in filter(self._parameter_names.__contains__, types):
            try:
                values[name] = plugin.get_param_int(name) if types[name] is int else plugin.get_param_float(name)
            except ParamError as error:
                raise NprimError(f"cannot read {name} from PX4 ({error.result.name.lower()}); check the link") from None
        return values

    def arming_problems(self) -> list[str]:
        """Return PX4's reasons for refusing to arm, if it gives any."""
        with suppress(EventsError):
            report = self._events.get_health_and_arming_checks_report()
            return [problem.message for problem in report.current_mode_intention.problems]
        return []
