"""Converts a flight's objects to log records and back. Numbers survive exactly, so that a replay is exact."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from nprim_flight.control.braking import BrakingTrajectory
from nprim_flight.control.timed_trajectory import TimedTrajectory
from nprim_flight.core.frame_change import FrameChange
from nprim_flight.log.topics import CLIMB, CYLINDERS, DISTANT, PATH, RESET, RESUME, SCAN, TARGET, TRACKS, UPDATE, Record
from nprim_models.core.geometry import Array, Vector
from nprim_models.planners.tracks import Tracks
from nprim_models.scan import AGE_STEP_S, MAX_AGE_STEPS, Scan, Sensor
from nprim_models.trajectory import Piecewise, Quintic, Trajectory

_PATH_POINTS = 20  # of a trajectory, as a viewer draws it
_TRACK_KEYS = (  # of each logged track, in the order of the arrays of `Tracks`
    "id",
    "centre_W",
    "velocity_W",
    "radius_m",
    "half_height_m",
    "position_sd_m",
    "velocity_sd_mps",
    "seen_s",
)


def clouds(scan: Scan) -> list[Record]:
    """Return the records of a scan's points, and of its distant ones if it has them, each with the sensor's pose."""
    R_WS, p_WS = scan.pose
    parts = [(SCAN, scan.points_S), *([(DISTANT, scan.distant[0])] if scan.distant else [])]
    return [
        Record(topic, scan.time_s, {"R_WS": R_WS, "p_WS": p_WS, "points": points_S.astype("<f4").tobytes()})
        for topic, points_S in parts
    ]


def tracks(tracks: Tracks) -> list[Record]:
    """Return the records of the tracked movers, as numbers and as a viewer draws them; or none if there are none."""
    rows = [
        dict(zip(_TRACK_KEYS, row, strict=True)) for row in zip(*(part.tolist() for part in tracks[1:]), strict=True)
    ]
    return [Record(topic, tracks.time_s, {"tracks": rows}) for topic in (TRACKS, CYLINDERS) if rows]


def climb(scan: Scan) -> Record:
    """Return the record that says that a scan of the take-off was mapped. It follows the record of its points."""
    return Record(CLIMB, scan.time_s, _scan_fields(scan))


def reset(time_s: float, change: FrameChange) -> Record:
    """Return the record of a change of frame that the map of the take-off followed."""
    return Record(RESET, time_s, {"turn_rad": float(change.turn_rad), "shift_m": change.shift_m.tolist()})


def frame_change_from(fields: Mapping[str, Any]) -> FrameChange:
    """Rebuild a change of frame from its record."""
    return FrameChange(fields["turn_rad"], np.array(fields["shift_m"]))


def path(time_s: float, timed: TimedTrajectory) -> Record:
    """Return the record that draws a trajectory in a viewer."""
    times_s = np.linspace(0, timed.trajectory.duration_s, _PATH_POINTS)
    return Record(PATH, time_s, {"positions": timed.trajectory.positions(times_s)})


def update(
    time_s: float,
    state: Array,
    scan: Scan | None,
    plans: Sequence[Trajectory | None],
    timed: TimedTrajectory | None,
    status: Mapping[str, float | str],
) -> Record:
    """Return the record of one navigator cycle: its inputs, the planner's proposals, and the trajectory issued."""
    fields: dict[str, Any] = {
        "state": state.tolist(),
        "scan": scan and _scan_fields(scan),
        "plans": [plan and _trajectory_fields(plan) for plan in plans],
        "commit": timed and _timed_fields(timed),
    }
    return Record(UPDATE, time_s, {**fields, **status})


def resume(time_s: float, stopping: TimedTrajectory, goals_W: Sequence[Vector], tolerance_m: float) -> Record:
    """Return the record of navigation resuming from this trajectory, toward these goals."""
    return Record(RESUME, time_s, {"commit": _timed_fields(stopping), "goals_W": goals_W, "tolerance_m": tolerance_m})


def target(time_s: float, goal_W: Vector, tolerance_m: float) -> Record:
    """Return the record of the navigator being redirected to this goal."""
    return Record(TARGET, time_s, {"goal_W": goal_W, "tolerance_m": tolerance_m})


def _timed_fields(timed: TimedTrajectory) -> dict[str, Any]:
    return {"start_s": timed.start_s, "look_rad": timed.look_rad} | _trajectory_fields(timed.trajectory)


def _scan_fields(scan: Scan) -> dict[str, Any]:
    """The ages of the points, the distant ones last, are kept as runs of equal ones."""
    times_s = np.concatenate([scan.point_times_s, scan.distant[1]]) if scan.distant else scan.point_times_s
    ages = np.clip(np.rint((scan.time_s - times_s) / AGE_STEP_S), 0, MAX_AGE_STEPS).astype(int)
    firsts = np.flatnonzero(np.diff(ages, prepend=-1))
    return {
        "time_s": scan.time_s,
        "far_returns": scan.far_returns,
        "R_WB": scan.R_WB.tolist(),
        "p_WB": scan.p_WB.tolist(),
        "ages_ms": ages[firsts].tolist(),
        "age_runs": np.diff(firsts, append=len(ages)).tolist(),
        "distant": scan.distant and len(scan.distant[0]),
    }


def scan_from(fields: Mapping[str, Any], clouds: Mapping[str, bytes], sensor: Sensor) -> Scan:
    """Rebuild a scan from a climb record or an update record's `scan` fields, and the last points of each topic."""
    points_S, distant_S = (
        np.frombuffer(clouds.get(one, b""), "<f4").reshape(-1, 3).astype(float) for one in (SCAN, DISTANT)
    )
    time_s, has_distant = fields["time_s"], fields.get("distant") is not None
    times_s = time_s - AGE_STEP_S * np.repeat(fields.get("ages_ms", []), np.array(fields.get("age_runs", []), int))
    if len(times_s) != len(points_S) + has_distant * len(distant_S):  # an older log, or one that dropped a record
        times_s = np.full(len(points_S) + len(distant_S), time_s)
    distant = (distant_S, times_s[len(points_S) :]) if has_distant else None
    pose, far_returns = (np.array(fields["R_WB"]), np.array(fields["p_WB"])), fields["far_returns"]
    return Scan(sensor, time_s, *pose, points_S, times_s[: len(points_S)], far_returns=far_returns, distant=distant)


def _trajectory_fields(trajectory: Trajectory) -> dict[str, Any]:
    if isinstance(trajectory, BrakingTrajectory):
        braking = {"brake_s": trajectory.brake_s, "braking_mps2": trajectory.braking_mps2}
        return _trajectory_fields(trajectory.whole) | braking
    if isinstance(trajectory, Piecewise):
        return {"pieces": trajectory.coefficients.tolist(), "breaks_s": trajectory.breaks_s.tolist()}
    assert isinstance(trajectory, Quintic)
    return {"coefficients": trajectory.coefficients.tolist(), "duration_s": trajectory.duration_s}


def trajectory_from(fields: Mapping[str, Any]) -> Trajectory:
    """Rebuild a trajectory from its logged fields."""
    whole: Trajectory
    if "pieces" in fields:
        whole = Piecewise(np.array(fields["pieces"], float), np.array(fields["breaks_s"], float))
    else:
        whole = Quintic(np.array(fields["coefficients"], float), np.array(fields["duration_s"], float).item())
    return BrakingTrajectory(whole, fields["brake_s"], fields["braking_mps2"]) if "brake_s" in fields else whole


def timed_trajectory_from(fields: Mapping[str, Any]) -> TimedTrajectory:
    """Rebuild a timed trajectory from a record's `commit` fields."""
    return TimedTrajectory(fields["start_s"], trajectory_from(fields), fields["look_rad"])
