"""The default policy's three inputs, built the same way for a dataset and for a flight."""

import math
from typing import NamedTuple

import numpy as np

from nprim_models.core.geometry import Array
from nprim_models.planners.local_frame import LocalFrame
from nprim_models.planners.protocol import Briefing, Observation
from nprim_models.planners.track_inputs import encode_tracks
from nprim_models.primitives import reach
from nprim_models.primitives.library import Library
from nprim_models.primitives.velocity_changes import (
    BEFORE_STOP_S,
    SEEN,
    SEEN_COLUMNS,
    SEEN_HALF_HEIGHT,
    SEEN_HALF_WIDTH,
    SEEN_ROWS,
    STATE_SIZE,
)
from nprim_models.scan import Sensor

# Rows half a degree apart cannot straddle a 2 cm wire within braking distance at 4 m/s.
SENSOR = Sensor(rows=120, range_m=8.0)
MAX_TRACKS = 16  # the nearest; more are seldom within a primitive's reach, even in the densest crowd
_LIBRARY = Library()
_SEEN_SHARES = np.array([0.3, 0.5, 0.65, 0.78, 0.9, 1.05, 1.25])  # of the way to a stop's end, at which rays are tested
_LEAST_STOP_M = 2.0  # that way is taken to be at least this long, as the aircraft may set off
_ABOVE_S = 0.012  # times the speed: what the guard asks to be seen above and below the body
_SLOPES = np.meshgrid(
    1.0,
    np.linspace(-SEEN_HALF_WIDTH, SEEN_HALF_WIDTH, SEEN_COLUMNS),
    np.linspace(-SEEN_HALF_HEIGHT, SEEN_HALF_HEIGHT, SEEN_ROWS),
)
_RAYS_V = np.transpose(_SLOPES / np.linalg.norm(_SLOPES, axis=0)).reshape(-1, 3)


class PolicyInputs(NamedTuple):
    """What the policy is given for one plan, and the frame that it is given in."""

    frame: LocalFrame
    points: Array  # (n, 3) float32
    state: Array  # (STATE_SIZE,) float32
    tracks: Array  # (m, TRACK_WIDTH) float32


def policy_inputs(observation: Observation, briefing: Briefing, range_m: float = SENSOR.range_m) -> PolicyInputs:
    """Return the inputs for an observation. The reach grows with the pace, and so does the points' `range_m`."""
    caution, tracks = observation.caution, observation.tracks
    pace_mps = min(briefing.speed_mps, caution.pace_mps, reach.pace_mps(math.hypot(*observation.start[1].tolist())))
    library = reach.grown_for(_LIBRARY, pace_mps)
    frame = LocalFrame(observation, briefing, library, reach.AIM_SHARE * min(pace_mps, caution.limit_mps))
    motion = *frame.start.ravel().tolist()[3:], *frame.goal.tolist()
    scales = library.radius_m, library.duration_s, frame.spare_m, frame.time_scale, caution.lag_s, caution.stopping_s
    state = np.empty(STATE_SIZE, np.float32)
    state[:SEEN], speed_mps = (*motion, *scales), math.hypot(*observation.start[1].tolist())
    distances_m = _SEEN_SHARES * max(speed_mps * (caution.stopping_s + BEFORE_STOP_S), _LEAST_STOP_M)
    rays = frame.origin_W, _RAYS_V @ frame.R_WV.T, distances_m
    state[SEEN:] = observation.surroundings.seen_along(*rays, briefing.radius_m, _ABOVE_S * speed_mps)
    return PolicyInputs(
        frame,
        frame.map_points(range_m * library.radius_m / _LIBRARY.radius_m),
        state,
        encode_tracks(tracks, observation.time_s, frame, min(len(tracks.ids), MAX_TRACKS)),
    )
