"""What a collection draws, and what it stores of the teacher's flights."""

import json
import math
from collections import Counter
from io import BytesIO
from types import SimpleNamespace

import h5py
import numpy as np
import pytest

from nprim_models.core.settings import parse
from nprim_models.errors import HarnessError, InputError
from nprim_models.policies.policy import Policy
from nprim_models.policies.shipped import SHIPPED_POLICIES
from nprim_models.primitives.library import Library
from nprim_models.scan import Sensor
from nprim_sim_workers.jobs import collector, task_draws
from nprim_sim_workers.jobs.collection import Collection
from nprim_sim_workers.jobs.collector import Collector
from nprim_sim_workers.jobs.mix import has_movers
from nprim_sim_workers.teacher.teacher import Teacher
from nprim_sim_workers.worlds.scenario import Scenario

SHORT = {"tasks": {"per_map": 1, "min_distance_m": 2, "trunks": [60, 60]}, "speed_mps": 4}


@pytest.fixture
def drawn(monkeypatch):
    """Gives the tasks of the first shards. A course is only its scenario, since growing worlds is slow."""
    monkeypatch.setattr(Scenario, "course", lambda scenario, *_, **__: scenario)
    monkeypatch.setattr(task_draws, "random_map", lambda *_: None)
    monkeypatch.setattr(task_draws, "random_course", lambda *_: SimpleNamespace(start=(0, 0, 0), goal=(26, 0, 0)))

    def draw(shards=10, policy=None, **settings):
        config = parse(Collection, settings)
        return [task for index in range(shards) for task in task_draws.mixed_tasks(config, index, policy)]

    return draw


def test_the_default_mix_has_each_kind_of_task_in_its_share(drawn):
    tasks, metres = drawn(100), Counter()
    for task in tasks:
        metres["movers" if has_movers(task.world) else task.world] += math.dist(task.course.start, task.course.goal)
    shares = {world: length_m / metres.total() for world, length_m in metres.items()}
    assert shares == pytest.approx({"forest": 0.72, "random": 0.08, "poles": 0.08, "movers": 0.12}, abs=0.02)

    px4 = [task for task in tasks if task.vehicle.controller == "px4-attitude"]
    papers = [task for task in tasks if task.vehicle.airframe.radius_m == 0.15]
    assert (len(px4), len(papers)) == pytest.approx((120, 248), abs=6)
    assert sum(task.guard == "full" for task in tasks) == pytest.approx(267, abs=6)
    assert sum(task.speed_mps == 4 for task in tasks) == pytest.approx(175, abs=15)
    assert max(task.speed_mps for task in px4) == 7 and max(task.speed_mps for task in tasks) > 13
    windy = [task for task in tasks if task.vehicle.conditions.gust_mps]
    assert 45 < len(windy) < 75 and all(task.vehicle.controller != "se3" for task in windy)
    for task in tasks:
        assert (task.sensor.kind == "mid360") == (has_movers(task.world) or task.vehicle.controller != "se3")
        assert (task.sensor.range_m > 8) == (task.speed_mps > 4)


@pytest.mark.parametrize(
    ("settings", "held", "still_drawn"),
    [
        ({"speed_mps": 4}, lambda task: task.speed_mps == 4, lambda task: task.world),
        ({"scenarios": ["wires"]}, lambda task: task.world == "wires", lambda task: task.speed_mps),
        ({"tasks": {"trunks": [5, 9]}}, lambda task: task.world == "random", lambda task: task.sensor.kind),
        (
            {"sensor": {"range_m": 5}},
            lambda task: (task.sensor.kind, task.sensor.tracked_within_m) == ("grid", 5),
            lambda task: task.vehicle.controller,
        ),
        (
            {"vehicle": {"airframe": {"mass_kg": 1.1}}},
            lambda task: (task.vehicle.airframe.mass_kg, task.vehicle.airframe.radius_m) == (1.1, 0.15),
            lambda task: task.speed_mps,
        ),
        (
            {"vehicle": {"conditions": {"wind_mps": [0, 0, 0]}}},
            lambda task: not (task.vehicle.conditions.gust_mps or any(task.vehicle.conditions.wind_mps)),
            lambda task: task.vehicle.controller,
        ),
        (
            {"simulation": {"perfect_tracking": True}},
            lambda task: task.vehicle.controller == "se3",
            lambda task: task.vehicle.airframe,
        ),
        (
            {"simulation": {"name": "isaac"}},
            lambda task: task.sensor.kind == "grid",
            lambda task: task.vehicle.controller,
        ),
    ],
)
def test_what_is_stated_is_held_fixed_and_the_rest_is_drawn(drawn, settings, held, still_drawn):
    assert not all(map(held, drawn()))
    assert all(map(held, tasks := drawn(**settings))) and len(set(map(still_drawn, tasks))) > 1


def test_the_tasks_of_a_batch_share_an_airframe_and_a_sensor(drawn):
    bodies = [(task.vehicle.airframe, task.sensor) for task in drawn(simulation={"name": "isaac", "fast_lidar": True})]
    assert all(len(set(bodies[first : first + 4])) == 1 for first in range(0, 40, 4)) and len(set(bodies)) > 3


def test_a_policy_keeps_a_sensor_that_it_can_use(drawn):
    paper, yopo = (Policy(SHIPPED_POLICIES[name].read_bytes(), name).metadata for name in ("npe2enet", "yopo"))
    assert {task.sensor for task in drawn(policy=paper)} == {paper.sensor}
    with pytest.raises(InputError, match="depth image"):
        drawn(policy=yopo, sensor={"kind": "mid360"})


def shard_of(settings, policy=None):
    content = SHIPPED_POLICIES[policy].read_bytes() if policy else None
    collection = parse(Collection, settings | ({"pilot": "policy"} if policy else {}))
    return Collector(collection, policy_file=content).run(0).content


def test_a_taught_shard_is_repeatable_and_its_first_fields_keep_their_meaning():
    settings = SHORT | {"mix": {"px4_share": 1, "random_se3_share": 0}}
    content = shard_of(settings)
    assert content == shard_of(settings)
    with h5py.File(BytesIO(content)) as shard:
        assert json.loads(shard.attrs["tasks"])[0]["sensor"].startswith("mid360")
        ends_V = np.einsum("nij,i->nj", shard["coefficients"][:], Library().duration_s ** np.arange(5, -1, -1))
        np.testing.assert_allclose(ends_V, Library().end_points_V[shard["labels/choice"][:]], atol=1e-3)
        scans_m, maps_m = (np.linalg.norm(shard[name][:].astype(float), axis=1) for name in ("points", "policy/points"))
        assert scans_m.max() < Sensor().range_m + 0.5 < maps_m.max()
        costs_s = shard["labels/cost_s"][:]
        assert np.isfinite(costs_s).all() and not costs_s.min(axis=1).any() and costs_s.max(axis=1).all()


def test_a_failed_flight_is_kept_and_marked_up_to_its_end(monkeypatch):
    straight_on = lambda _, __, inputs, ___: inputs.frame.completed(np.zeros(9), 2.0)  # noqa: E731
    monkeypatch.setattr(Teacher, "plan", straight_on)
    settings = SHORT | {"tasks": {"per_map": 1, "trunks": [160, 160]}, "mix": {"guarded_share": 0}, "seed": 1}
    with h5py.File(BytesIO(shard_of(settings))) as shard:
        assert set(shard["outcome"]) == {b"collision"}
        last_m = shard["labels/clearance_m"][-1]
        assert last_m.max() < 0.29 and last_m[shard["labels/choice"][-1]] == last_m[shard["labels/feasible"][-1]].max()


def test_a_stuck_flight_adds_few_samples_and_no_more_are_labelled(monkeypatch):
    labelled, costs_s = [], Teacher.costs_s
    monkeypatch.setattr(Teacher, "costs_s", lambda *arguments: labelled.append(1) or costs_s(*arguments))
    monkeypatch.setattr(Policy, "planner", lambda *_: SimpleNamespace(plan=lambda _: None))
    with h5py.File(BytesIO(shard_of(SHORT, "npe2enet"))) as shard:
        assert set(shard["outcome"]) == {b"stuck"} and 30 < len(shard["step"]) == len(labelled) < 60
    monkeypatch.setattr(collector, "max_samples", lambda *_: 5)
    with h5py.File(BytesIO(shard_of(SHORT, "npe2enet"))) as shard:
        assert len(shard["step"]) == 5


def test_a_fault_of_the_teachers_is_not_stored_as_the_policys(monkeypatch):
    monkeypatch.setattr(Teacher, "costs_s", lambda *_: 1 / 0)
    with pytest.raises(HarnessError, match="ZeroDivisionError"):
        shard_of(SHORT, "npe2enet")


def test_a_policy_that_plans_at_its_own_pace_is_labelled_as_often_as_others():
    settings = {"tasks": {"per_map": 1, "min_distance_m": 2, "trunks": [0, 0]}, "mix": {"guarded_share": 0}}
    with h5py.File(BytesIO(shard_of(SHORT | settings, "yopo"))) as shard:
        assert json.loads(shard.attrs["tasks"])[0]["outcome"] == "success"
        assert 0.5 <= np.median(np.linalg.norm(np.diff(shard["position_W"][:], axis=0), axis=1)) < 0.6
