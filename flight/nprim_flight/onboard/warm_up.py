"""Vetting a policy, and a made-up flight into a yard, so that nothing is compiled for the first time in the air."""

from contextlib import suppress
from pathlib import Path
from time import perf_counter

import numpy as np
import torch

from nprim_flight.control.px4_steering import envelope_under_px4
from nprim_flight.control.tracker import Tracker
from nprim_flight.core.airframe import ATTITUDE, POSITION_XYZ, level_state
from nprim_flight.drivers.livox import packets
from nprim_flight.drivers.px4.gains import Px4Gains
from nprim_flight.estimation.deskewing import ScanAssembler
from nprim_flight.mapping.ground import GroundMap
from nprim_flight.missions.mission import Mission, Route
from nprim_flight.onboard.guidance import Guidance, policy_planner
from nprim_flight.onboard.landing import LandingSearch
from nprim_flight.onboard.navigation_request import NavigationRequest
from nprim_flight.onboard.setpoint_generator import stop_from
from nprim_flight.safety.grid_search import find_waypoint
from nprim_flight.safety.space_search import find_waypoint_in_space
from nprim_models.core.geometry import Array, matrix_of
from nprim_models.errors import InputError, NoWayForward, NprimError
from nprim_models.planners.fence import Fence
from nprim_models.policies.policy import Policy, read_policy_file
from nprim_models.scan import Scan, Sensor, ray_grid

_YARD_M, _START = 2.5, (-1.5, 0.0, 2.0)
_ROUTE = Route(hover_W=_START, goals_W=((20.0, 0.0, 2.0),), fence=Fence(min=(-30, -4, -1), max=(30, 4, 5)))


def vetted(mission: Mission, policy_file: Path) -> tuple[Policy, float]:
    """The policy, ready to fly, and the time that a plan takes."""
    torch.set_num_threads(1)
    policy = Policy(read_policy_file(policy_file), str(policy_file))
    require_fit_to_fly(policy, policy_file.name, mission.aircraft.lidar.sensor(mission.speed_mps))
    return policy, warm_up(mission, policy)


def require_fit_to_fly(policy: Policy, name: str, sensor: Sensor) -> None:
    if not policy.passes_self_test():
        raise InputError(f"{name} fails its self-test: here it does not compute what it did in training; reinstall it")
    if problem := policy.metadata.mount_problem(sensor):
        raise InputError(f"{name} {problem}")


def warm_up(mission: Mission, policy: Policy) -> float:
    """Returns the median time that a plan took."""
    state, envelope = level_state(_START, 0.0), envelope_under_px4(mission.aircraft.airframe, Px4Gains())
    request = NavigationRequest.of(mission, _ROUTE, envelope, 0.0, state)
    _scan_a_packet(request.sensor, state)
    ground = GroundMap()
    ground.add(0.0, state[POSITION_XYZ], _scan_of_yard(request.sensor, 0.0, state).points_W)
    next(LandingSearch(ground, 0.0, request.radius_m, _ROUTE.fence, 0.0).moves(state, is_urgent=False))
    guidance, tracker = Guidance(request, policy_planner(policy, request)), Tracker(stop_from(0.0, state, envelope))
    plans_s = []
    with suppress(NoWayForward):
        for tenth in range(1, 100):
            motion, yaw_rad, _ = tracker.reference(tenth / 10)
            state = level_state(tuple(motion[0]), yaw_rad, tuple(motion[1]))
            scan, began_s = _scan_of_yard(request.sensor, tenth / 10, state), perf_counter()
            if commit := guidance.update(tenth / 10, state, [scan]):
                plans_s.append(perf_counter() - began_s)
                tracker.follow(commit)
    guidance.surroundings.add(Scan(request.sensor, 10.0, scan.R_WB, scan.p_WB, np.empty((0, 3)), np.empty(0)))
    guidance.surroundings.is_blind(10.0)
    find_waypoint(np.zeros((1, 2)), np.array([-2.0, 0.0]), np.array([2.0, 0.0]), 0.5, _ROUTE.fence, 0.3)
    find_waypoint_in_space(np.zeros((1, 3)), np.array(_START), np.array(_ROUTE.goals_W[0]), 0.5, _ROUTE.fence, 0.3)
    if not plans_s:
        raise NprimError("the policy and its guard made no plan in the warm-up, so they cannot be trusted to fly")
    return float(np.median(plans_s))


def _scan_of_yard(sensor: Sensor, time_s: float, state: Array) -> Scan:
    R_WB, p_WB, rays_S = matrix_of(state[ATTITUDE:]), state[POSITION_XYZ].copy(), ray_grid(359.0, 90.0, 160, 40)
    R_WS, p_WS = sensor.pose(R_WB, p_WB)
    rays_W = rays_S @ R_WS.T + 1e-9
    ranges_m = ((np.sign(rays_W[:, :2]) * _YARD_M - p_WS[:2]) / rays_W[:, :2]).min(axis=1)
    points_S = (rays_S * ranges_m[:, None])[ranges_m < sensor.range_m]
    return Scan(sensor, time_s, R_WB, p_WB, points_S, np.full(len(points_S), time_s))


def _scan_a_packet(sensor: Sensor, state: Array) -> None:
    assembler = ScanAssembler(sensor, 0.0, 0.1)
    points = np.ones((200, packets.POINTS_PER_PACKET), packets.LAYOUTS[packets.MILLIMETRES])
    numbers = np.arange(len(points))
    assembler.add_pose(0.0, state)
    assembler.add_pose(0.1, state)
    assembler.add_packets(0.1, packets.encode_packets(packets.MILLIMETRES, 480_000 * numbers, numbers, points))
    assembler.scan()
