"""The MAVLink connection, on MAVSDK.

Setpoints and commands go through MavlinkDirect, which sends once when it is called. The Offboard plugin would repeat
the last setpoint for a hung program, and the Action plugin would repeat a mode change over the pilot's.
"""

import json
import time
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

from mavsdk import Autopilot, ComponentType, Configuration, ConnectionResult, Mavsdk
from mavsdk.logging import log_subscribe
from mavsdk.plugins.events import Events, EventsError
from mavsdk.plugins.mavlink_direct import MavlinkDirect, MavlinkDirectError, MavlinkMessage
from mavsdk.plugins.param import Param, ParamError

from nprim_flight.px4.messages import SET_INTERVAL, Message, command
from nprim_flight.px4.telemetry import HEARD, STREAMS
from nprim_models.errors import InputError, NprimError

_AUTOPILOT_COMPONENT = 1
_DISCOVERY_S = 20.0


@contextmanager
def connect(url: str) -> Iterator["Link"]:
    log_subscribe(lambda *_: True)  # MAVSDK would print to a terminal that may be stalled
    mavsdk = Mavsdk(Configuration.create_with_component_type(ComponentType.COMPANION_COMPUTER))
    try:
        if (result := mavsdk.add_any_connection(url)) != ConnectionResult.SUCCESS:
            examples = "serial:///dev/ttyTHS1:921600 or udpin://127.0.0.1:14540"
            raise InputError(f"cannot open {url} ({result.name.lower().replace('_', ' ')}); write it as {examples}")
        deadline_s = time.monotonic() + _DISCOVERY_S
        while not (system := mavsdk.first_autopilot(0.2)):  # in short waits, which Ctrl-C can end
            if time.monotonic() > deadline_s:
                raise NprimError(
                    f"no autopilot was heard on {url} in {_DISCOVERY_S:g} s; check the cable and baud rate"
                )
        if system.autopilot_type() != Autopilot.PX4:
            raise NprimError(f"the autopilot on {url} is not PX4")
        yield Link(mavsdk, system)
    finally:
        mavsdk.destroy()


class Link:
    def __init__(self, mavsdk: Any, system: Any) -> None:
        self._mavsdk, self._system, self._system_id = mavsdk, system, system.get_system_id()
        self._direct, self._events = MavlinkDirect(system), Events(system)
        self._inbox: deque[tuple[Any, float]] = deque(maxlen=1000)
        for name in HEARD:
            self._direct.subscribe_message(name, lambda message, _: self._inbox.append((message, time.monotonic())))

    @property
    def autopilots(self) -> int:
        return sum(system.has_autopilot() for system in self._mavsdk.get_systems())

    def receive(self) -> Iterator[tuple[Message, float]]:
        """What has come from the autopilot, each with the time of its arrival."""
        for _ in range(len(self._inbox)):
            message, arrival_s = self._inbox.popleft()
            if (message.system_id, message.component_id) == (self._system_id, _AUTOPILOT_COMPONENT):
                yield Message(message.message_name, json.loads(message.fields_json)), arrival_s

    def send(self, message: Message) -> None:
        target = {"target_system": self._system_id, "target_component": _AUTOPILOT_COMPONENT}
        fields = json.dumps(message.fields | target, allow_nan=False)
        with suppress(MavlinkDirectError):  # a link that is down shows in the telemetry
            self._direct.send_message(MavlinkMessage(message.name, 0, 0, *target.values(), fields))

    def ask_for_streams(self) -> None:
        for number, rate_hz in STREAMS.values():
            self.send(command(SET_INTERVAL, number, 1e6 / rate_hz))

    def read_parameters(self, types: Mapping[str, type]) -> dict[str, float]:
        """Those that PX4 reports."""
        plugin, values = Param(self._system), {}
        for name, kind in types.items():
            with suppress(ParamError):
                values[name] = plugin.get_param_int(name) if kind is int else plugin.get_param_float(name)
            if not self._system.is_connected():
                raise NprimError("the link to PX4 was lost while reading its parameters")
        return values

    def arming_problems(self) -> list[str]:
        """In PX4's own words, where it gives them."""
        with suppress(EventsError):
            report = self._events.get_health_and_arming_checks_report()
            return [problem.message for problem in report.current_mode_intention.problems]
        return []
