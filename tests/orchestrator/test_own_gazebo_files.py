"""A user's Gazebo world and vehicle, through each command that takes them."""

import numpy as np
import pytest

import nprim
from nprim_models.errors import InputError
from nprim_orchestrator.api.bench import resolve_campaign
from nprim_orchestrator.commands.world import export
from nprim_orchestrator.commands.world_choice import Choice
from nprim_sim_workers.jobs.sitl_settings import Sitl
from nprim_sim_workers.worlds.sdf.reading import read_world
from sdf_files import multirotor, trunks

pytestmark = pytest.mark.gazebo
QUIET = {"planners": ["neural-primitive"], "worlds": "tuning", "workers": 1}


def test_a_vehicle_crosses_a_world_in_gazebo_and_its_twin_does_much_the_same(tmp_path):
    own = {"scenarios": trunks(tmp_path / "w.world"), "vehicle": {"model": multirotor(tmp_path / "m.sdf", 6)}}
    theirs, ours = (
        nprim.load_results(nprim.bench(out=tmp_path / str(sim), sim=sim, episodes=2, **own, **QUIET))
        for sim in (None, "native")
    )
    assert [*theirs.sim, *ours.sim] == ["gazebo"] * 2 + ["native"] * 2 and set(theirs.model) == {"own"}
    assert {*theirs.outcome, *ours.outcome} == {"success"} and ours.length_m.min() > 20
    np.testing.assert_allclose(theirs.time_s, ours.time_s, rtol=0.1)
    assert (theirs.tracking_rms_m - ours.tracking_rms_m).abs().min() > 1e-4  # they share no model of the forces


def test_an_airframe_that_contradicts_its_model_is_refused(tmp_path):
    vehicle = {"model": multirotor(tmp_path / "m.sdf"), "airframe": {"mass_kg": 3}}
    with pytest.raises(InputError, match=r"mass_kg is 3.*its model has 1\.69"):
        nprim.bench(out=tmp_path / "out", vehicle=vehicle, **QUIET)


def test_a_campaign_finds_its_files_beside_itself_and_notices_a_changed_world(tmp_path):
    trunks(tmp_path / "w.sdf"), multirotor(tmp_path / "m.sdf")
    (campaign := tmp_path / "c.toml").write_text('scenarios = ["w.sdf"]\nvehicle.model = "m.sdf"', encoding="utf-8")
    nprim.bench(campaign, out=tmp_path / "out", sim="native", episodes=1, **QUIET)
    trunks(tmp_path / "w.sdf", count=15)
    with pytest.raises(InputError, match="scenario"):
        nprim.bench(campaign, out=tmp_path / "out", sim="native", episodes=2, **QUIET)


def test_a_world_is_collected_in_and_the_dataset_grows(tmp_path):
    own = {"scenarios": trunks(tmp_path / "w.sdf"), "vehicle": {"model": multirotor(tmp_path / "m.sdf")}}
    sizes = [
        len(nprim.Dataset(nprim.collect(tmp_path / "data", samples=count, sim="native", workers=1, **own)))
        for count in (1, 400)
    ]
    assert 50 < sizes[0] < 400 <= sizes[1]


def test_an_exported_world_is_a_gazebo_world_with_the_same_surfaces(tmp_path):
    export(str(path := trunks(tmp_path / "w.sdf")), Choice(), tmp_path / "out/again.sdf")
    first, again = read_world(path), read_world(tmp_path / "out/again.sdf")
    assert again.floor_m == 0 and not len(again.unseen)
    np.testing.assert_allclose(np.sort(again.seen, axis=None), np.sort(first.seen, axis=None), atol=1e-3)


@pytest.mark.alone
def test_the_flight_program_takes_off_crosses_and_lands_on_gazebos_physics_and_lidar(tmp_path):
    trunks(tmp_path / "w.sdf")
    (scenario := tmp_path / "s.toml").write_text('world = "w.sdf"\nstart = [-4, 0, 2]\ngoal = [9, 0, 2]', "utf-8")
    out = nprim.sitl(out=tmp_path / "out", scenario=scenario, vehicle={"model": multirotor(tmp_path / "m.sdf")})
    (row,) = nprim.load_results(out).itertuples()
    assert (row.sim, row.outcome, row.ended) == ("sitl-stand-in-gazebo", "success", "landed")


def test_a_start_that_is_drawn_for_sitl_has_room_to_take_off(tmp_path):
    resolved = resolve_campaign(
        None, {"planners": ["expert"], "scenarios": [str(trunks(tmp_path / "w.sdf", count=30))]}
    )
    (in_the_air,) = resolved.trials

    def rooms_m(trial):
        for course in (trial.course(seed, resolved.files) for seed in range(12)):
            corners = course.world.surfaces.corners.reshape(-1, 3)
            yield np.hypot(*(corners - course.start)[:, :2].T).min()

    assert min(rooms_m(in_the_air)) < 1.75 < min(rooms_m(in_the_air.model_copy(update={"sitl": Sitl()})))
