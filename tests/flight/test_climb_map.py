"""The scans of the take-off are in the map that the navigation starts with, in a flight and in its replay."""

import math

import numpy as np
import pytest

from bench_top import BenchTop, mission_to
from nprim_flight.log.reader import FlightLog
from nprim_flight.log.writer import LogWriter
from nprim_flight.onboard import replay
from nprim_flight.onboard.guidance import Guidance
from nprim_flight.onboard.phases import Phase
from nprim_sim_workers.worlds.world import World

# A stump that is below the lidar's view from the top of the climb, and a trunk that stays in it.
STUMP, TRUNK = (2.2, -0.8, 0.2, 0.8), (4.0, 2.0, 0.2, 6.0)
NOTHING_TRUSTED = np.empty((0, 6))


def at_the_first_plan(turn_deg=0.0, step_m=0.0):
    """The estimate is reset at 2 m, when the stump has already left the view."""
    bench = BenchTop(mission_to(10), World(cylinders=np.array([STUMP, TRUNK]))).start()
    bench.run(15, until=lambda: bench.position[2] > 2.3)
    if turn_deg or step_m:
        bench.pose.turn(bench.position, math.radians(turn_deg))
        bench.pose.jump(np.array([step_m, 0.0, step_m]))
    bench.run(15, until=lambda: bench.report.trajectory)
    assert bench.supervisor.phase == Phase.NAVIGATING
    return bench


def estimated(bench, point_W):
    state = bench.body.state.copy()
    state[:3] = point_W
    return bench.pose.distort(state)[:3] - (0, 0, bench.body.rest_m)


@pytest.mark.parametrize(("turn_deg", "step_m"), [(0, 0), (25, 0), (4, 0), (0, 0.2)])
def test_what_only_the_climb_saw_is_mapped_in_its_place_also_after_a_reset(turn_deg, step_m):
    bench = at_the_first_plan(turn_deg, step_m)
    surroundings = bench.planning_loop._guidance.surroundings
    for x, y, radius_m, _ in (STUMP, TRUNK):
        middle = estimated(bench, (x, y, 0.5))
        points = surroundings.points_near(middle, 1.5)
        points = points[np.abs(points[:, 2] - middle[2]) < 0.2]
        off_m = np.abs(np.linalg.norm((points - middle)[:, :2], axis=1) - radius_m)
        assert len(points) > 5 and np.percentile(off_m, 90) < 0.06
    low_path = np.array([estimated(bench, (x, 0.3, 0.9)) for x in np.linspace(1.5, 2.5, 11)])
    assert surroundings.first_unseen(low_path, 0.15, NOTHING_TRUSTED) == len(low_path)
    take_off_W = bench.planning_loop._request.take_off_W
    np.testing.assert_allclose(take_off_W, estimated(bench, (0, 0, bench.body.rest_m)), atol=0.05)


def test_a_replay_starts_from_the_same_map(tmp_path, monkeypatch):
    bench, replayed = at_the_first_plan(turn_deg=25), []
    with (tmp_path / "log").open("wb") as file:
        writer = LogWriter(file, 0.0)
        for record in bench.records:
            writer.write(record)
        writer.finish()
    monkeypatch.setattr(replay, "Guidance", lambda *given: replayed.append(Guidance(*given)) or replayed[0])
    assert [one.trajectory_m for one in replay.replay(FlightLog(tmp_path / "log"), None)] == [0.0]
    flown, again = (one.surroundings.points_near(np.zeros(3), 9) for one in (bench.planning_loop._guidance, *replayed))
    np.testing.assert_array_equal(flown, again)
