"""A private ROS master with a planner's nodes and ours, and a clock that moves only when they have nothing to do."""

import os
import pickle
import socket
import tempfile
import time
import xmlrpc.client
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path
from subprocess import Popen
from typing import Any

from nprim_models.errors import HarnessError, InputError, NprimError
from nprim_sim_workers.core.processes import child, last_lines, piped_child
from nprim_sim_workers.external.ros import messages
from nprim_sim_workers.external.ros.threads import Threads, cpu_s

CLOCK = "/clock"
START_S = 120.0  # of wall time for the nodes to start, before they count as hung
STEP_S = 10.0  # the same for one step
_POLL_S = 0.0012  # under simulated time, rospy and roscpp look at the clock once a millisecond
_STEPS_PER_LISTING = 100  # between listings of the nodes' threads, which may start new ones
_MASTER = "import sys, rosmaster; rosmaster.rosmaster_main(sys.argv)"

Message = tuple[str, dict[str, Any]]  # on a topic


@dataclass(frozen=True)
class Node:
    """How to start one ROS node."""

    name: str
    command: Sequence[str]
    parameters: Mapping[str, Any] = field(default_factory=dict)  # its private ones
    environment: Mapping[str, str] = field(default_factory=dict)


class Graph:
    """A private ROS master, the planner's nodes and our bridge node, stepped in simulated time."""

    def __init__(self, python: str, stack: ExitStack) -> None:
        self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="nprim-ros-")))
        self.time_ns, self.allowed_s = 0, START_S
        self.links: dict[str, int] = {}  # how many nodes are at the other end of each of our topics
        self._python, self._stack, self._processes = python, stack.enter_context(ExitStack()), dict[str, Popen[bytes]]()
        self._threads, self._steps = Threads(), 0
        stack.callback(self._threads.track, ())
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        address = f"http://127.0.0.1:{port}/"
        inherited = {name: value for name, value in os.environ.items() if name not in ("ROS_HOSTNAME", "ROS_NAMESPACE")}
        own = {"ROS_MASTER_URI": address, "ROS_IP": "127.0.0.1", "ROS_HOME": str(self.folder)}
        self._environment = inherited | own | {"ROS_LOG_DIR": str(self.folder)}
        self._master: Any = stack.enter_context(xmlrpc.client.ServerProxy(address))
        master = self._start("master", [python, "-c", _MASTER, "--core", "-p", str(port)])
        deadline = time.monotonic() + START_S
        while master.poll() is None and time.monotonic() < deadline:
            with suppress(ConnectionError):
                self._master.setParam("/nprim", "/use_sim_time", True)
                return
            time.sleep(0.02)
        raise InputError(f"{python} cannot run a ROS master ({self._last_output('master')}); set ros.python")

    def launch(self, nodes: Sequence[Node], outgoing: Mapping[str, str], incoming: Sequence[str]) -> None:
        """`outgoing` gives the type of each topic that we publish."""
        agent = [self._python, str(Path(__file__).with_name("agent.py"))]
        bridge = piped_child(agent, self.folder / "bridge.out", cwd=self.folder, env=self._environment)
        self._processes["bridge"], self._pipe = self._stack.enter_context(bridge)
        self._exchange(({CLOCK: "rosgraph_msgs/Clock", **outgoing}, list(incoming)))
        for node in nodes:
            for name, value in node.parameters.items():
                self._master.setParam("/nprim", f"/{node.name}/{name}", value)
            self._start(node.name, [*node.command, f"__name:={node.name}"], node.environment)

    def step(self, elapsed_s: float, inputs: Sequence[Message] = ()) -> list[Message]:
        """Publish, move the clock on, wait until every thread sleeps, and return what the nodes have received."""
        self.time_ns += round(elapsed_s * 1e9)
        received = self._exchange([*inputs, (CLOCK, {"clock": messages.stamp(self.time_ns)})])
        deadline = time.monotonic() + self.allowed_s
        if self.allowed_s == START_S or self._steps % _STEPS_PER_LISTING == 0:
            self._threads.track(process.pid for name, process in self._processes.items() if name != "master")
        self._steps += 1
        for pause_s in (0.0, _POLL_S):
            time.sleep(pause_s)
            if not self._threads.wait_until_asleep(deadline):
                raise NprimError(f"a node was busy for {self.allowed_s:g} s over one step")
        self._require_alive()
        return received + self._exchange([])

    def cpu_s(self, node: str) -> float:
        return cpu_s(self._processes[node].pid)

    def _start(self, name: str, command: Sequence[str], more: Mapping[str, str] = {}) -> Popen[bytes]:
        process = child(command, self.folder / f"{name}.out", cwd=self.folder, env=self._environment | dict(more))
        try:
            self._processes[name] = self._stack.enter_context(process)
        except OSError as error:
            raise InputError(f"cannot run {command[0]}: {error.strerror}") from None
        return self._processes[name]

    def _exchange(self, request: Any) -> list[Message]:
        try:
            self._pipe.send_bytes(pickle.dumps(request, protocol=4))
            if not self._pipe.poll(self.allowed_s):
                raise NprimError(f"a node took no message for {self.allowed_s:g} s")
            self.links, received = self._pipe.recv()
        except (EOFError, ConnectionError):
            raise HarnessError(f"the bridge's node ended: {self._last_output('bridge')}") from None
        return received

    def _require_alive(self) -> None:
        for name, process in self._processes.items():
            if process.poll() is not None:
                kind = HarnessError if name in ("master", "bridge") else NprimError
                raise kind(f"{name} ended with status {process.returncode}: {self._last_output(name)}")

    def _last_output(self, name: str) -> str:
        return last_lines(self.folder / f"{name}.out")[:200]
