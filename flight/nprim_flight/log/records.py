"""Converts a flight's objects to log records and back. Numbers survive exactly, so that a replay is exact."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from nprim_flight.control.braking import BrakingTrajectory
from nprim_flight.control.timed_trajectory import TimedTrajectory
from nprim_flight.core.frame_change import FrameChange
from nprim_flight.log.topics import CLIMB, PATH, RESET, RESUME, SCAN, UPDATE, Record
from nprim_models.core.geometry import Array, Vector
from nprim_models.scan import Scan, Sensor
from nprim_models.trajectory import Piecewise, Quintic, Trajectory

_PATH_POINTS = 20  # of a trajectory, as a viewer draws it


def scan(scan: Scan) -> Record:
    """Return the record of a scan's points and the sensor's pose."""
    R_WS, p_WS = scan.pose
    return Record(SCAN, scan.time_s, {"R_WS": R_WS, "p_WS": p_WS, "points": scan.points_S.astype("<f4").tobytes()})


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


def _timed_fields(timed: TimedTrajectory) -> dict[str, Any]:
    return {"start_s": timed.start_s, "look_rad": timed.look_rad} | _trajectory_fields(timed.trajectory)


def _scan_fields(scan: Scan) -> dict[str, Any]:
    pose = {"R_WB": scan.R_WB.tolist(), "p_WB": scan.p_WB.tolist()}
    return {"time_s": scan.time_s, "far_returns": scan.far_returns} | pose


def scan_from(fields: Mapping[str, Any], points: bytes, sensor: Sensor) -> Scan:
    """Rebuild a scan from a climb record or an update record's `scan` fields, and the points of its scan record."""
    points_S, time_s = np.frombuffer(points, "<f4").reshape(-1, 3).astype(float), fields["time_s"]
    R_WB, p_WB = np.array(fields["R_WB"]), np.array(fields["p_WB"])
    return Scan(sensor, time_s, R_WB, p_WB, points_S, np.full(len(points_S), time_s), None, fields["far_returns"])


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
