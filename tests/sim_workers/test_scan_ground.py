"""The ground is the dense surface, whatever lies under it, and nothing can get under it."""

from pathlib import Path

import numpy as np
import pytest

from nprim_sim_workers.worlds.clouds.reading import read_cloud
from nprim_sim_workers.worlds.ray_caster import cast
from rigs import resolved
from scans import ROUTE, box, sheet, sloped, wood, write_scenario

FORESTS = Path(__file__).parents[3] / "shared/data/forests"


def courses(folder, points, text=ROUTE, count=1):
    scenario = write_scenario(folder, points, text, name=f"scan-{len(points)}")
    campaign = resolved(planners=["expert"], scenarios=[scenario], worlds="tuning")
    return [campaign.trials[0].course(seed, campaign.files) for seed in range(count)]


def some(points, share):
    return points[np.random.default_rng(0).random(len(points)) < share]


def mirrored(points, share, highest_m=3.0):
    return some(points[(points[:, 2] > 0.35) & (points[:, 2] < highest_m)], share) * (1, 1, -1)


def scattered(count):
    return np.random.default_rng(0).uniform((0, -6, -5), (18, 6, -0.35), (count, 3))


FALSE_RETURNS = {
    "a few reflections": lambda: mirrored(wood(), 0.03),
    "many reflections": lambda: mirrored(wood(), 0.5),
    "whole trees": lambda: mirrored(wood(), 0.1, 6),
    "a little scatter": lambda: scattered(300),
    "much scatter": lambda: scattered(5000),
    "a second floor": lambda: some(sheet((0, 18), (-6, 6), -2.5), 0.05),
    "a patch of a denser one": lambda: some(sheet((6, 12), (-3, 3), -2.5), 0.3),
}


@pytest.mark.parametrize("kind", FALSE_RETURNS)
def test_false_returns_under_level_ground_change_nothing(tmp_path, kind):
    (clean,), (spoiled,) = courses(tmp_path, wood()), courses(tmp_path, np.vstack([wood(), FALSE_RETURNS[kind]()]))
    assert (spoiled.origin, spoiled.start, spoiled.goals) == (clean.origin, clean.start, clean.goals)
    np.testing.assert_array_equal(spoiled.world.voxels.bricks, clean.world.voxels.bricks)


@pytest.mark.parametrize("kind", ["a few reflections", "much scatter"])
@pytest.mark.parametrize("share", [1.0, 0.06], ids=["dense", "thin"])
def test_routes_keep_their_height_over_a_hillside_with_false_returns(tmp_path, kind, share):
    points = sloped(some(np.vstack([wood(), FALSE_RETURNS[kind]()]), share), 0.3, -0.2)
    stops = np.array([np.add(stop, one.origin) for one in courses(tmp_path, points, count=20) for stop in one.goals])
    heights_m = sloped(stops, -0.3, 0.2)[:, 2]
    assert heights_m.min() > 1.1 and heights_m.max() < 2.8


def test_a_puddle_that_shows_only_reflections_is_bridged(tmp_path):
    dry = wood()[(np.linalg.norm(wood()[:, :2] - (9, 0), axis=1) > 2) | (wood()[:, 2] > 0)]
    reflected = np.random.default_rng(0).uniform((7.5, -1.5, -6), (10.5, 1.5, -1), (600, 3))
    (course,) = courses(tmp_path, np.vstack([dry, reflected]))
    assert course.origin[2] == pytest.approx(0, abs=0.1)


def test_nothing_gets_under_a_hillside_from_beside_it(tmp_path):
    round_plot = wood()[np.linalg.norm(wood()[:, :2] - (9, 0), axis=1) < 6]
    (course,) = courses(tmp_path, sloped(round_plot, 0.6), "start = [9, -9, 0.5]\ngoal = [9, 9, 0.5]")
    for z in np.arange(-0.4, 4, 0.2):  # from just over the floor, which is 1 m under the stops
        eye = np.array([9.05, -9, z]) - course.origin
        assert cast(course.world, eye, np.array([[0, 1.0, 0]]), 20.0) == pytest.approx(3, abs=0.6)


REAL_THINGS = {
    "a thinly scanned floor under a dense ceiling": lambda: np.vstack(
        [box(18, 8, 3)[box(18, 8, 3)[:, 2] > 0], sheet((0, 18), (0, 8), 0, 0.3)]
    ),
    "thin ground under dense crowns": lambda: np.vstack(
        [
            sheet((0, 18), (-6, 6), 0, 0.3),
            wood()[wood()[:, 2] > 0],
            np.random.default_rng(0).uniform((0, -6, 5), (18, 6, 6), (60_000, 3)),
        ]
    ),
    "two storeys": lambda: np.vstack([box(18, 8, 3), box(18, 8, 3) + (0, 0, 3.2)]),
    "a pit": lambda: np.vstack(
        [wood()[np.abs(wood()[:, :2] - (2.5, 0)).max(axis=1) > 2], box(4, 4, 3, has_lid=False) + (0.5, -2, -3)]
    ),
    "a steep hillside": lambda: sloped(wood(), 0.2, 0.8),
}


@pytest.mark.parametrize("kind", REAL_THINGS)
def test_what_is_really_there_is_kept(tmp_path, kind):
    points = REAL_THINGS[kind]()
    (course,) = courses(tmp_path, points, "start = [1, 1, 30]\ngoal = [9, 1, 30]")
    assert course.world.voxels.clearance_m(points[::7] - course.origin).max() < 0.1


@pytest.mark.skipif(not FORESTS.exists(), reason="the public scans are not at hand")
@pytest.mark.parametrize("name", ["spanner/TLS_Clip.laz", "treels/pine_plot.laz"])
def test_real_sloped_forests_with_false_returns(tmp_path, name):
    points, rng = read_cloud(FORESTS / name).points, np.random.default_rng(0)
    false = some(points, 0.01)
    false[:, 2] = points[:, 2].min() - rng.uniform(0.3, 4, len(false))
    text = "[route]\ndistance_m = [4, 8]\nheight_m = [2, 2]"
    (clean,) = courses(tmp_path, points, text)
    for course in courses(tmp_path, np.vstack([points, false]), text, count=10):
        assert course.origin[2] == pytest.approx(clean.origin[2], abs=0.5)
        start = np.add(course.start, course.origin) - clean.origin
        assert clean.world.clearance_m(start[None])[0] > 0.6
