"""One aircraft file means the same to the flight program and to every simulation."""

import json
from pathlib import Path

import pytest

import nprim
from nprim_flight.missions.aircraft import RealAircraft
from nprim_flight.missions.mission import Mission
from nprim_flight.missions.mission_files import load_mission
from nprim_models.core.settings import parse
from nprim_models.errors import InputError
from nprim_orchestrator.api.bench import resolve_campaign
from nprim_orchestrator.campaigns import collect as collecting
from nprim_orchestrator.campaigns import sitl as software_in_the_loop
from nprim_sim_workers.sitl.mission import mission_for

EXAMPLES = Path(__file__).parents[2] / "examples"
LIDAR = '[lidar]\naddress = "127.0.0.1"\n'
SMALLEST = f"radius_m = 0.2\n{LIDAR}tilt_deg = -15\n"
BOTH_TABLES = (EXAMPLES / "airframe.toml").read_text(encoding="utf-8") + LIDAR


@pytest.fixture
def saved(tmp_path):
    def saved(text, name="aircraft.toml"):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return tmp_path / name

    return saved


def for_flight(file):
    return load_mission(EXAMPLES / "flight/mission.toml", file, None).aircraft


def trials(aircraft, campaign=None, **options):
    return resolve_campaign(campaign, {"planners": ["neural-primitive"], "aircraft": aircraft, **options}).trials


def described(settings):
    """What a trial, a campaign or a collection says of its aircraft."""
    sensor, vehicle = settings.sensor, settings.vehicle
    return vehicle.airframe.model_dump(), vehicle.controller, sensor.name, sensor.mount_position_m


@pytest.mark.parametrize(
    "text", [SMALLEST, BOTH_TABLES, (EXAMPLES / "flight/aircraft.toml").read_text(encoding="utf-8")]
)
def test_every_command_takes_a_file_to_mean_the_same(text, saved, tmp_path, monkeypatch):
    file, asked = saved('control = "px4-setpoints"\n' + text), []
    monkeypatch.setattr(collecting, "collect", lambda collection, *_: asked.append(collection))
    monkeypatch.setattr(software_in_the_loop, "sitl", lambda campaign, *_: asked.append(campaign))
    nprim.collect(tmp_path / "data", samples=1, aircraft=file, workers=1)
    nprim.sitl(out=tmp_path / "sitl", aircraft=file)
    real, (trial,) = for_flight(file), trials(file)
    in_sitl = parse(Mission, mission_for(trial, trial.course(0), {"address": "127.0.0.1"})).aircraft
    for one in (real, in_sitl):
        expected = one.airframe.model_dump(), "px4-setpoints", one.sensor.name, one.sensor.mount_position_m
        assert [described(settings) for settings in (trial, *asked)] == [expected] * 3


def test_an_aircraft_with_a_lidar_has_the_cautious_thrust_and_one_without_has_the_benchmarks(saved):
    assert for_flight(saved(SMALLEST)).airframe.thrust_to_weight == 2
    assert trials(saved(SMALLEST))[0].vehicle.airframe.thrust_to_weight == 2
    (plain,) = trials(saved("mass_kg = 1.2"))
    assert (plain.vehicle.airframe.thrust_to_weight, plain.sensor.name, plain.sensor.rows) == (3, "grid", 120)


def test_an_aircraft_file_gives_the_trial_that_its_keys_give_in_a_campaign():
    airframe, sensor = {"mass_kg": 1.8, "radius_m": 0.3}, {"kind": "mid360", "mount_position_m": [0.08, 0, 0.1]}
    (one,) = trials(airframe | {"sensor": sensor})
    (other,) = trials(None, vehicle={"airframe": airframe, "controller": "px4-attitude"}, sensor=sensor)
    assert (one.vehicle, one.sensor, one.labels) == (other.vehicle, other.sensor, other.labels)


def test_the_aircraft_changes_the_flight():
    heavy = nprim.fly(scenario="sparse", worlds="tuning", aircraft=EXAMPLES / "flight/aircraft.toml")
    assert heavy.outcome == "success" and heavy.time_s > nprim.fly(scenario="sparse", worlds="tuning").time_s


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (f"{LIDAR}tilt_deg = -20", "radius_m is missing"),
        ("radius_m = 0.2\nsensor.kind = 'mid360'", "lidar is missing"),
        ("radius_m = 0.2\nlidar.tilt_deg = -20", "lidar.address is missing"),
        (f"radius_m = 0.2\nsensor.kind = 'mid360'\n{LIDAR}", "lidar.tilt_deg is missing"),
        (SMALLEST.replace("0.2", "0.6"), "radius_m = 0.6: a real flight needs at most 0.5"),
        (f"thrust_to_weight = 1.4\n{SMALLEST}", "at least 1.5"),
        (f"drag_per_s = 3\n{SMALLEST}", "at most 2"),
        (f"sensor.range_m = 20\n{SMALLEST}", "sets sensor.range_m itself"),
    ],
)
def test_a_real_flight_demands_more_than_a_simulation(text, cause, saved):
    assert trials(saved(text))
    with pytest.raises(InputError, match=cause):
        for_flight(saved(text))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (f"sensor.mount_tilt_deg = -20\n{SMALLEST}", "lidar.tilt_deg is -15.0, but sensor.mount_tilt_deg is -20.0"),
        (f"{BOTH_TABLES}position_m = [0, 0, 0]", "lidar.position_m is .* but sensor.mount_position_m is"),
        (f"sensor.kind = 'grid'\n{SMALLEST}", "sensor.kind is 'grid', but"),
        (f"{SMALLEST}position_m = [3, 0, 8]", "lidar.position_m is over 1 m"),
        (f"sensor.mount_position_m = [1.5, 0, 0]\n{SMALLEST}", "sensor.mount_position_m is over 1 m"),
        (f"mass = 2\n{SMALLEST}", "did you mean 'mass_kg'"),
    ],
)
def test_a_wrong_aircraft_is_refused_by_name_everywhere(text, cause, saved):
    for use in (for_flight, trials):
        with pytest.raises(InputError, match=f"aircraft.toml: .*{cause}"):
            use(saved(text))


def test_a_campaign_may_repeat_the_aircraft_but_not_contradict_it(saved):
    aircraft = saved(SMALLEST)
    (trial,) = trials(aircraft, saved("vehicle.airframe.radius_m = 0.2\nvehicle.controller = 'se3'", "campaign.toml"))
    assert trial.vehicle.controller == "se3"  # the aircraft states no control
    for text, cause in (
        ("vehicle.airframe.radius_m = 0.3", "radius_m = 0.2, but .*campaign.toml has vehicle.airframe.radius_m = 0.3"),
        ("sensor.mount_tilt_deg = -20", "lidar.tilt_deg = -15.0, but .* sensor.mount_tilt_deg = -20"),
    ):
        with pytest.raises(InputError, match=cause):
            trials(aircraft, saved(text, "campaign.toml"))


def test_options_and_sweeps_vary_the_aircraft(saved):
    swept = trials(saved(SMALLEST), sweep={"vehicle.airframe.radius_m": [0.25, 0.3]}, sensor={"mount_tilt_deg": -25})
    assert [(one.vehicle.airframe.radius_m, one.sensor.mount_tilt_deg) for one in swept] == [(0.25, -25), (0.3, -25)]


def test_the_aircraft_in_a_flight_log_is_an_aircraft_file_again(saved):
    logged = for_flight(saved(SMALLEST)).model_dump_json()
    assert parse(RealAircraft, json.loads(logged)).model_dump_json() == logged
