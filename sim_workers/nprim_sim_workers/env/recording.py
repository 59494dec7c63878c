"""All that a planner was shown and decided in one simulated flight, kept so that it can be explained."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from typing import IO

import numpy as np

from nprim_flight.control.timed_trajectory import TimedTrajectory
from nprim_flight.core.airframe import ATTITUDE, BODY_RATE, POSITION_XYZ, VELOCITY_XYZ
from nprim_flight.log import topics
from nprim_flight.log.topics import Record
from nprim_flight.log.writer import LogWriter
from nprim_models.core.geometry import Array
from nprim_models.scan import Scan
from nprim_sim_workers.core.time_step import STEP_S
from nprim_sim_workers.env.contact import approach_in_words
from nprim_sim_workers.env.flight import Flight
from nprim_sim_workers.env.track_history import CENTRE, HALF_HEIGHT, ID, RADIUS, TIME, VELOCITY, held_at
from nprim_sim_workers.worlds.movers import Movers
from nprim_sim_workers.worlds.scenario import Course
from nprim_sim_workers.worlds.sites import Site

_MAX_POINTS = 4000  # of a scan in the log, which keeps the file small
_POSE_STEPS = 4  # between logged poses: 50 Hz
_PLAN_POINTS = 40  # enough to draw a plan smoothly
_SAME_SURFACE_M = 0.25  # a return this near the point of contact shows the surface that was hit
_TRACKED_M = 0.3  # a track whose side is this near a mover's centre is that mover's
_GROUND_M = 0.3  # from a scan's ground height, which is one figure for a whole patch of cubes
_PLAN_STEP_S = 0.005  # 5 cm at the highest speed limit, so that no wire slips between a plan's points
_MAX_CHECKED_POINTS = 20_000  # of a plan: a user's may be of any length


class Recording:
    """An episode's `Observer` that keeps every scan and plan."""

    def __init__(self) -> None:
        self._scans: list[tuple[float, Array]] = []  # world points
        self._plans: list[TimedTrajectory] = []

    def see(self, time_s: float, scans: Sequence[Scan], timed: TimedTrajectory | None) -> None:
        self._scans += [(scan.time_s, scan.points_W.astype(np.float32)) for scan in scans]
        self._plans += [timed] if timed else []

    def end(self, flight: Flight) -> None:
        self.flight = flight

    def at(self, time_s: float) -> tuple[Array, Array]:
        """The newest returns, and the rest of the plan that was running."""
        scans = self._scans[: bisect_right(self._scans, time_s, key=lambda scan: scan[0])]
        timed = self._running(time_s)
        return scans[-1][1] if scans else np.empty((0, 3)), _path(timed, time_s) if timed else np.empty((0, 3))

    def explain(self, course: Course, radius_m: float, site: Site | None = None) -> Iterator[str]:
        """How the flight ended, in sentences. `site` is the scan that it flew in, if any."""
        flight, world = self.flight, course.world
        (x, y, z), end_s = flight.states[-1, POSITION_XYZ], flight.score.time_s
        speed_mps = float(np.linalg.norm(flight.states[-1, VELOCITY_XYZ]))
        cause = f": {flight.detail}" if flight.detail else ""
        where = "at ({:.2f}, {:.2f}, {:.2f}) and {:.1f} m/s".format(*np.add((x, y, z), course.origin), speed_mps)
        yield f"It ends in {flight.outcome.value} after {end_s:.2f} s, {where}{cause}."
        if not (contact := flight.contact):
            return
        place, reference = np.array([x, y, z]), flight.references_W[-1]
        spot = place + radius_m * contact.direction_W
        yield f"It struck {_surface_near(place, end_s, course, site)}."
        yield f"The aircraft was {approach_in_words(contact.approach_mps)}."
        mover = world.movers.nearest(place, end_s) if contact.is_mover else None

        def spot_at(time_s: float) -> Array:
            """A spot on a mover is carried along with it."""
            if mover is None:
                return spot
            return spot + world.movers.centres_at(time_s)[mover] - world.movers.centres_at(end_s)[mover]

        seen_s = [
            time_s
            for time_s, points in self._scans
            if time_s <= end_s and (np.linalg.norm(points - spot_at(time_s), axis=1) < _SAME_SURFACE_M).any()
        ]
        if seen_s:
            yield f"The sensor showed that spot from {end_s - seen_s[0]:.2f} to {end_s - seen_s[-1]:.2f} s before."
        else:
            yield "The sensor never showed that spot."
        if mover is not None:
            yield self._tracking_of(world.movers, mover)
        if timed := self._running(end_s):
            points = int(min(2 + timed.trajectory.duration_s / _PLAN_STEP_S, _MAX_CHECKED_POINTS))
            path, off_m = _path(timed, end_s, points), np.linalg.norm(place - reference)
            times_s = np.linspace(end_s, max(end_s, timed.end_s), points)
            clearances_m = world.clearance_m(path, times_s)
            if (collides := clearances_m < radius_m).any():  # the first stretch that does, as no more is ever flown
                first = int(collides.argmax())
                stretch = slice(first, first + int(np.append(collides[first:], False).argmin()))
                path, times_s, clearances_m = path[stretch], times_s[stretch], clearances_m[stretch]
            nearest = 0 if collides.any() else clearances_m.argmin()
            surface = _surface_near(path[nearest], times_s[nearest], course, site)
            way = f"passes {clearances_m.min():.2f} m from" if clearances_m.min() > 0 else "goes into"
            verdict = "the plan itself collides" if collides.any() else "the plan was clear, and was not tracked"
            yield (
                f"Its plan was {end_s - timed.start_s:.2f} s old and {way} {surface}, "
                f"and the aircraft was {off_m:.2f} m off it: {verdict}."
            )

    def write_mcap(self, file: IO[bytes], ending: str) -> None:
        """Write the flight as an MCAP file for Foxglove, with the flight log's topics."""
        states, mount = self.flight.states, {"R_WS": np.eye(3), "p_WS": np.zeros(3)}
        records = [
            Record(topics.POSE, step * STEP_S, {"position": states[step, :3], "q_WB": states[step, ATTITUDE:BODY_RATE]})
            for step in range(0, len(states), _POSE_STEPS)
        ]
        for time_s, points in self._scans:
            thinned = points[:: 1 + len(points) // _MAX_POINTS].astype("<f4")
            records.append(Record(topics.SCAN, time_s, mount | {"points": thinned.tobytes()}))
        records += [Record(topics.PATH, one.start_s, {"positions": _path(one, one.start_s)}) for one in self._plans]
        for time_s in np.unique(self.flight.tracks[:, TIME]):
            tracks = [*map(_as_logged, held_at(self.flight.tracks, time_s).tolist())]
            records.append(Record(topics.CYLINDERS, time_s, {"tracks": tracks}))
        end_s, log = self.flight.score.time_s, LogWriter(file, epoch_s=0.0, profile="nprim-replay")
        for record in sorted((one for one in records if one.time_s <= end_s), key=lambda one: one.time_s):
            log.write(record)
        log.write(Record(topics.EVENT, end_s, {"name": self.flight.outcome.value, "text": ending}))
        log.finish()

    def _tracking_of(self, movers: Movers, mover: int) -> str:
        """Say when a mover was tracked, counting back from the flight's end."""
        end_s, tracked_s = self.flight.score.time_s, []
        for time_s in np.unique(self.flight.tracks[:, TIME]):
            rows = held_at(self.flight.tracks, time_s)
            x, y, z = np.abs(rows[:, CENTRE] - movers.centres_at(time_s)[mover]).T
            is_level = z < rows[:, HALF_HEIGHT] + movers.half_sizes_m[mover, 2]
            if (is_level & (np.hypot(x, y) < rows[:, RADIUS] + _TRACKED_M)).any():
                tracked_s.append(time_s)
        if not tracked_s:
            return "That mover was never tracked."
        return f"That mover was tracked from {end_s - tracked_s[0]:.2f} to {end_s - tracked_s[-1]:.2f} s before."

    def _running(self, time_s: float) -> TimedTrajectory | None:
        index = bisect_right(self._plans, time_s, key=lambda timed: timed.start_s)
        return self._plans[index - 1] if index else None


def _surface_near(place: Array, time_s: float, course: Course, site: Site | None) -> str:
    """The name of the nearest surface."""
    (clearance_m,) = course.world.clearance_m(place[None])
    if course.world.movers.clearance_m(place[None], time_s)[0] < clearance_m:
        return "a mover"
    if clearance_m >= place[2]:
        return "the floor"
    if site and place[2] - max(clearance_m, 0) - site.ground_at(place) < _GROUND_M:
        return "the ground"
    return "an obstacle"


def _as_logged(row: list[float]) -> dict[str, object]:
    """Return a row of the track history with the keys that a flight log's viewer draws."""
    sizes = {"radius_m": row[RADIUS], "half_height_m": row[HALF_HEIGHT]}
    return {"id": int(row[ID]), "centre_W": row[CENTRE], "velocity_W": row[VELOCITY]} | sizes


def _path(timed: TimedTrajectory, from_s: float, points: int = _PLAN_POINTS) -> Array:
    duration_s = timed.trajectory.duration_s
    return timed.trajectory.positions(np.linspace(min(from_s - timed.start_s, duration_s), duration_s, points))
