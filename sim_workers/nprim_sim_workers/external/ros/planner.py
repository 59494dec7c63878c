"""Official nodes behind the planner protocol: observations go out as messages, and their commands are flown."""

import time
from collections import deque
from contextlib import ExitStack

import numpy as np

from nprim_models.baselines.settings import Baselines
from nprim_models.baselines.voxels import box_around
from nprim_models.core.geometry import Array
from nprim_models.errors import NprimError
from nprim_models.planners.protocol import Briefing, Gaze, Observation
from nprim_models.scan import Scan, Sensor
from nprim_models.trajectory import Piecewise
from nprim_sim_workers.external.ros import graph, messages
from nprim_sim_workers.external.ros.graph import CLOCK, Graph, Message
from nprim_sim_workers.external.ros.profiles import GOAL_HEIGHTS_M, PLANNER, PROFILES, Profile, Task
from nprim_sim_workers.external.ros.workspace import Build

_TICK_S = 0.01  # the period of the nodes' commands
_WAKING_S = 2.5  # of simulated time before the flight, since the nodes sleep for a second when they start
_HELD_S = 0.1  # a command is carried on for this long, and then the tracker brakes
_HEARTBEAT = 1  # the `type` of SUPER's messages that hold no trajectory


class OfficialPlanner:
    """A self-paced planner that runs a baseline's own ROS nodes."""

    gaze = Gaze(0.0, np.pi)
    _profile: Profile

    def __init__(self, name: str, build: Build, briefing: Briefing, baselines: Baselines, sensor: Sensor) -> None:
        self.sensor = sensor
        self.plan_s: list[float] = []  # the planner node's CPU time from one of its plans to the next
        self._name, self._build, self._briefing, self._baselines = name, build, briefing, baselines
        self._goal_W, self._time_s, self._cpu_s = np.full(3, np.nan), 0.0, 0.0
        with ExitStack() as stack:  # before the flight, so that a missing ROS is not blamed on the planner
            self._graph = Graph(build.python, stack)
            self._stack = stack.pop_all()

    def close(self) -> None:
        self._stack.close()

    def plan(self, observation: Observation) -> Piecewise | None:
        received = self._start_nodes(observation) if (observation.goal_W != self._goal_W).any() else []
        inputs = [self._odometry(observation), *(one for scan in observation.scans for one in self._views(scan))]
        for _ in range(round((observation.time_s - self._time_s) / _TICK_S)):
            received += self._graph.step(_TICK_S, inputs)
            inputs = []
        self._time_s, profile = observation.time_s, self._profile
        plans = [fields for topic, fields in received if topic == profile.plans and fields.get("type") != _HEARTBEAT]
        if plans if profile.plans else observation.scans:
            before_s, self._cpu_s = self._cpu_s, self._graph.cpu_s(PLANNER)
            self.plan_s.append(self._cpu_s - before_s)
        commands = [fields for topic, fields in received if topic == profile.command]
        self._commands.extend(commands)
        return self._extrapolated_command() if commands else None

    def _start_nodes(self, observation: Observation) -> list[Message]:
        """Each goal gets new nodes, in a frame that puts it at the height that they insist on."""
        if not np.isnan(self._goal_W[0]):
            self._stack.close()
            self._graph = Graph(self._build.python, self._stack)
        self._goal_W, self._time_s = observation.goal_W, observation.time_s
        self._commands: deque[messages.Fields] = deque(maxlen=3)
        box_W = box_around(self._briefing, observation.measured[0], self._goal_W, 0.0)
        self._origin_W = np.array([*box_W.mean(axis=0)[:2], self._goal_W[2] - GOAL_HEIGHTS_M[self._name]])
        box, folder = box_W - self._origin_W, self._graph.folder
        task = Task(self._build, self._baselines, self.sensor, self._briefing.speed_mps, box, folder)
        self._profile = profile = PROFILES[self._name](task)
        outgoing = {
            profile.odometry: messages.ODOMETRY,
            profile.view: messages.IMAGE if self.sensor.spec.is_camera else messages.CLOUD,
            profile.goal[0]: profile.goal[1],
        } | ({profile.camera: messages.POSE} if profile.camera else {})
        self._graph.launch(profile.nodes, outgoing, [*filter(None, [profile.command, profile.plans])])
        self._wake(observation)
        self._graph.allowed_s, self._cpu_s = graph.STEP_S, self._graph.cpu_s(PLANNER)
        (topic, kind), goal = profile.goal, messages.pose(np.eye(3), self._goal_W - self._origin_W)
        order = self._stamped(topic, {"poses": [goal]} if kind == messages.PATH else goal)
        return self._graph.step(_TICK_S, [order]) + self._graph.step(
            _TICK_S, self._views(observation.surroundings.newest)
        )

    def _wake(self, observation: Observation) -> None:
        """Run the clock, with the flight held, until the nodes are connected and awake."""
        deadline, waking_s = time.monotonic() + graph.START_S, 0.0
        while waking_s < _WAKING_S:
            self._graph.step(5 * _TICK_S, [self._odometry(observation)])
            links = self._graph.links
            missing = [topic for topic in links if links[topic] < (len(self._profile.nodes) if topic == CLOCK else 1)]
            waking_s = 0.0 if missing else waking_s + 5 * _TICK_S
            if missing and time.monotonic() > deadline:
                raise NprimError(f"no node connected to {missing[0]} in {graph.START_S:g} s")

    def _stamped(self, topic: str, fields: messages.Fields) -> Message:
        return topic, messages.stamped(self._graph.time_ns, fields)

    def _odometry(self, observation: Observation) -> Message:
        (position, velocity), R_WB = observation.measured, observation.surroundings.newest.R_WB
        return self._stamped(self._profile.odometry, messages.odometry(R_WB, position - self._origin_W, velocity))

    def _views(self, scan: Scan) -> list[Message]:
        """With the fence drawn in as walls."""
        sensor, profile, fence = scan.sensor, self._profile, self._briefing.fence
        R_WS, p_WS = scan.pose
        if scan.ranges_m is None:
            points_W = np.vstack([scan.points_W, fence.points_near(p_WS, sensor.range_m)])
            return [self._stamped(profile.view, messages.cloud(points_W - self._origin_W))]
        ranges_m = np.minimum(scan.ranges_m, fence.ranges_m(p_WS, R_WS, sensor.rays_S))
        seen = (ranges_m >= sensor.blind_m) & (ranges_m <= sensor.range_m)
        if not sensor.spec.is_camera:
            points = ranges_m[seen, None] * sensor.rays_S[seen] @ R_WS.T + (p_WS - self._origin_W)
            return [self._stamped(profile.view, messages.cloud(points))]
        depth_m = np.nan_to_num(sensor.depth_m(np.where(seen, ranges_m, np.nan)), nan=profile.no_return_m)
        camera = messages.pose(R_WS @ messages.R_SO, p_WS - self._origin_W)
        poses = [self._stamped(profile.camera, camera)] if profile.camera else []
        return [*poses, self._stamped(profile.view, messages.image(depth_m))]

    def _extrapolated_command(self) -> Piecewise:
        """The newest command as a cubic. Commands come a hundred times a second, and plans are taken at fifty."""
        newest = self._commands[-1]
        self.gaze = Gaze(0.0, np.pi, newest["yaw"])
        position, velocity, acceleration = messages.motion_of(newest)
        cubic = np.array([position + self._origin_W, velocity, acceleration / 2, self._jerk() / 6])
        age_s = min(max(self._graph.time_ns / 1e9 - newest["header"]["stamp"], 0.0), _HELD_S)
        return Piecewise(cubic[None], np.array([0.0, 2 * _HELD_S])).between(age_s, age_s + _HELD_S)

    def _jerk(self) -> Array:
        """For the controller's feed-forward: the smaller of the last two slopes, since a replan can make one a jump."""
        if len(self._commands) < 3:
            return np.zeros(3)
        steps_s = np.maximum(np.diff([command["header"]["stamp"] for command in self._commands]), _TICK_S)
        slopes = np.diff([messages.motion_of(command)[2] for command in self._commands], axis=0) / steps_s[:, None]
        return min(slopes, key=np.linalg.norm)
