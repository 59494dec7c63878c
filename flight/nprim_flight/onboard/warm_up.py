"""Made-up flights and calls on the ground, so that nothing is compiled or loaded for the first time in the air."""

import math
from contextlib import suppress
from dataclasses import replace
from time import perf_counter

import numpy as np

from nprim_flight.control.px4_steering import envelope_under_px4
from nprim_flight.control.tracker import Tracker
from nprim_flight.core.airframe import ATTITUDE, POSITION_XYZ, level_state
from nprim_flight.drivers.livox import packets
from nprim_flight.drivers.px4.gains import Px4Gains
from nprim_flight.estimation.deskewing import ScanAssembler
from nprim_flight.estimation.height_drift import HeightDrift
from nprim_flight.mapping.ground import GroundMap
from nprim_flight.mapping.local_map import LocalMap
from nprim_flight.mapping.movers.cylinders import without_passers
from nprim_flight.missions.mission import Mission, Route
from nprim_flight.onboard.guidance import Guidance
from nprim_flight.onboard.landing import LandingSearch
from nprim_flight.onboard.navigation_request import NavigationRequest
from nprim_flight.safety.avoidance.phantoms import Phantoms
from nprim_flight.safety.avoidance.planner import Avoidance
from nprim_flight.safety.error_bound import ErrorBound
from nprim_flight.safety.verification import Verifier
from nprim_models.core.geometry import Array, matrix_of
from nprim_models.errors import NoWayForward
from nprim_models.planners.fence import Fence
from nprim_models.planners.protocol import Observation
from nprim_models.planners.tracks import Tracks
from nprim_models.scan import Scan, Sensor, ray_grid
from nprim_models.trajectory import Piecewise

# Half the length and width of the walled spaces that the flights cross.
YARD_M = (2.5, 2.5)  # closed, so that the guard's fallback and the router run
CORRIDOR_M = (30.0, 2.5)  # open all the way to the goal
_START_W = (-1.5, 0.0, 2.0)  # facing the yard's far wall, 4 m away
_ROUTE = Route(hover_W=_START_W, goals_W=((12.0, 0.0, 2.0),), fence=Fence(min=(-30, -4, -1), max=(30, 4, 5)))
_SCANS = 100  # in one flight
_SCAN_PERIOD_S = 0.1  # the Mid-360's
_GUST_M = 0.7  # how far the gusts of a made-up flight push the aircraft: enough for the guard to stop it
_GUSTS_FROM_S = 2.0  # by when the aircraft is under way
_WALKER_M = np.array([0.0, 0.25, 0.9])  # half the size of a made-up person's front
_WALKER_FROM_M = 4.0  # ahead of the aircraft; they stop at half that distance
_WALKER_MPS = 2.0  # a brisk walk
_WALKER_SCANS = 44  # in the second half of which they are hidden, for longer than a track lasts
_SUDDEN_WALL_M = 0.3  # beyond the propellers, where a wall appears: too near to stop before it


def made_up_request(mission: Mission, sensor: Sensor) -> NavigationRequest:
    """The request that starts a made-up flight of the mission's aircraft."""
    envelope = envelope_under_px4(mission.aircraft.airframe, Px4Gains(), mission.aircraft.control, 0.0)
    request = NavigationRequest.of(mission, _ROUTE, envelope, 0.0, level_state(_START_W, 0.0))
    return request.model_copy(update={"sensor": sensor})


class _NoPlanner:
    """Gives no plan, so that the guard's router and fallback do all the flying."""

    def __init__(self, sensor: Sensor) -> None:
        self.sensor = sensor

    def plan(self, observation: Observation) -> None:
        return None


def warm_up(request: NavigationRequest) -> None:
    """Run once all that a real flight may run, apart from its planner."""
    sensor, state, fence = request.sensor, np.array(request.state), request.route.fence
    _scan_a_packet(sensor, state)
    scan, ground, surroundings = _scan_of_walls(sensor, 0.0, state, YARD_M), GroundMap(), LocalMap(request.radius_m)
    ground.add(0.0, state[POSITION_XYZ], scan.points_W)
    HeightDrift(2.0, request.radius_m).add(0.0, scan.p_WB, scan.points_W, 0.0)
    next(LandingSearch(ground, 0.0, request.radius_m, fence, 0.0).moves(state, is_urgent=False))
    for one in (scan, scan, replace(scan, points_S=np.empty((0, 3)), point_times_s=np.empty(0))):  # as if covered
        surroundings.add(one)
    surroundings.is_blind(0.0)
    Piecewise.standing(state[POSITION_XYZ]).positions(np.zeros(1))
    _track_a_walker(request)
    _avoid_a_walker(request, surroundings)
    no_planner = _NoPlanner(sensor)
    fly_made_up(Guidance(request, no_planner), request, CORRIDOR_M, has_sudden_wall=True)
    fly_made_up(Guidance(request, no_planner), request, YARD_M, has_gusts=True)


def fly_made_up(
    guidance: Guidance,
    request: NavigationRequest,
    half_size_m: tuple[float, float],
    has_gusts: bool = False,
    has_sudden_wall: bool = False,
) -> list[float]:
    """Fly between walls, and return the wall time of each cycle that gave a trajectory.

    Args:
        guidance: What flies.
        request: Its request, from `made_up_request`.
        half_size_m: Half the length and width of the walled space.
        has_gusts: Whether the aircraft is pushed to and fro. Otherwise it tracks perfectly.
        has_sudden_wall: Whether a wall appears just ahead of it, once it has passed the middle of that space.
    """
    tracker, cycles_s = Tracker(guidance.running), []
    with suppress(NoWayForward):
        for time_s in (_SCAN_PERIOD_S * count for count in range(1, _SCANS)):
            motion, yaw_rad, _ = tracker.reference(time_s)
            if has_gusts and time_s > _GUSTS_FROM_S:
                motion[0, 1] += _GUST_M * math.sin(time_s - _GUSTS_FROM_S)
            if has_sudden_wall and motion[0, 0] > 0:
                half_size_m = min(half_size_m[0], motion[0, 0] + request.radius_m + _SUDDEN_WALL_M), half_size_m[1]
            state = level_state(tuple(motion[0]), yaw_rad, tuple(motion[1]))
            scan, began_s = _scan_of_walls(request.sensor, time_s, state, half_size_m), perf_counter()
            if timed := guidance.update(time_s, state, [scan]):
                cycles_s.append(perf_counter() - began_s)
                tracker.follow(timed)
    return cycles_s


def _scan_of_walls(sensor: Sensor, time_s: float, state: Array, half_size_m: tuple[float, float]) -> Scan:
    R_WB, p_WB, rays_S = matrix_of(state[ATTITUDE:]), state[POSITION_XYZ].copy(), ray_grid(359.0, 90.0, 160, 40)
    R_WS, p_WS = sensor.pose(R_WB, p_WB)
    rays_W = rays_S @ R_WS.T + 1e-9
    ranges_m = ((np.sign(rays_W[:, :2]) * half_size_m - p_WS[:2]) / rays_W[:, :2]).min(axis=1)
    points_S = (rays_S * ranges_m[:, None])[ranges_m < sensor.range_m]
    return Scan(sensor, time_s, R_WB, p_WB, points_S, np.full(len(points_S), time_s))


def _track_a_walker(request: NavigationRequest) -> None:
    """Map someone who walks up to the aircraft, stops, and is hidden by another, so that they go back into the map."""
    surroundings, phantoms, R_WB, p_WB = LocalMap(request.radius_m), Phantoms(), np.eye(3), np.array(_START_W)
    R_WS, p_WS = request.sensor.pose(R_WB, p_WB)
    body_W = p_WS + _WALKER_M * (np.mgrid[0:1, -1:1:12j, -1:1:30j].reshape(3, -1).T)
    for count in range(_WALKER_SCANS):
        time_s = count * _SCAN_PERIOD_S
        points_W = body_W + np.array([max(_WALKER_FROM_M - _WALKER_MPS * time_s, _WALKER_FROM_M / 2), 0.0, 0.0])
        if count > _WALKER_SCANS / 2:
            points_W = body_W + np.array([_WALKER_FROM_M / 4, 0.0, 0.0])
        times_s = np.full(len(points_W), time_s)
        surroundings.add(Scan(request.sensor, time_s, R_WB, p_WB, (points_W - p_WS) @ R_WS, times_s))
        without_passers(points_W, surroundings.tracks, time_s)
        phantoms.update(surroundings)


def _avoid_a_walker(request: NavigationRequest, surroundings: LocalMap) -> None:
    verifier = Verifier(request.briefing, request.envelope, ErrorBound(request.envelope.response).forecast)
    verifier.look(surroundings)
    start, ahead = np.array([_START_W, (0, 0, 0), (0, 0, 0)], float), np.array([[1.0, 0.0, 0.0]])
    tracks = Tracks(0.0, np.zeros(1, np.int64), start[:1] + 2 * ahead, -ahead, *np.full((5, 1), 0.25))
    avoidance = Avoidance(verifier, _SCAN_PERIOD_S)
    avoidance.risk_s(tracks, Piecewise.standing(start[0]), 0.0)
    avoidance.plan(tracks, Observation(0.0, start, 0.0, start[0], surroundings), start[0], request.speed_mps, 1.0)


def _scan_a_packet(sensor: Sensor, state: Array) -> None:
    assembler = ScanAssembler(sensor, 0.0, 0.1)
    points = np.ones((200, packets.POINTS_PER_PACKET), packets.LAYOUTS[packets.MILLIMETRES])
    numbers = np.arange(len(points))
    assembler.add_pose(0.0, state)
    assembler.add_pose(0.1, state)
    assembler.add_packets(0.1, packets.encode_packets(packets.MILLIMETRES, 480_000 * numbers, numbers, points))
    assembler.scan()
