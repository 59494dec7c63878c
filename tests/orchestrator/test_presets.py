"""`--preset`, the imperfections that `field` adds, and SITL's untidy sensors and parameters."""

import math
from pathlib import Path

import numpy as np
import pytest

import nprim
from nprim_flight.core.airframe import ATTITUDE, level_state
from nprim_models.core.geometry import yaw_of
from nprim_orchestrator.api.bench import resolve_campaign
from nprim_sim_workers.core.time_step import STEP_S
from nprim_sim_workers.jobs.sitl_settings import Sitl
from nprim_sim_workers.sitl.body import Body
from nprim_sim_workers.sitl.hil import Sensors
from nprim_sim_workers.sitl.parameter_file import read_parameter_file
from nprim_sim_workers.sitl.setup import px4_parameters
from nprim_sim_workers.sitl.wire import Wire
from nprim_sim_workers.vehicle.estimator_error import Estimator, EstimatorError
from rigs import VEHICLE

SAVED = """# Onboard parameters for Vehicle 1
#
# Vehicle-Id Component-Id Name Value Type
1\t1\tCAL_ACC0_ID\t2490378\t6
1\t1\tCOM_OF_LOSS_T\t0.300000011920928955\t9
1\t1\tMC_ROLL_P\t6.500000000000000000\t9
1\t1\tMPC_THR_HOVER\t0.400000005960464478\t9
1\t100\tMC_PITCH_P\t1.000000000000000000\t9
"""


def trial_of(file=None, **options):
    return resolve_campaign(file, {"planners": ["expert"]} | options).trials[0]


def test_paper_is_the_default_and_a_file_and_options_win_over_field(tmp_path):
    assert trial_of(preset="paper") == trial_of()
    (tmp_path / "c.toml").write_text('preset = "field"\nvehicle.airframe.radius_m = 0.25')
    trial = trial_of(tmp_path / "c.toml", vehicle={"controller": "px4-setpoints"})
    airframe = trial.vehicle.airframe
    assert (airframe.radius_m, airframe.mass_kg, trial.sensor.kind) == (0.25, 1.8, "mid360")
    assert trial.vehicle.controller == "px4-setpoints" and not trial.vehicle.conditions.estimator.is_exact
    assert trial_of(tmp_path / "c.toml", preset="paper").vehicle.airframe.mass_kg == 1


def test_an_aircraft_file_replaces_the_presets_aircraft_and_keeps_its_imperfections():
    trial = trial_of(preset="field", aircraft={"radius_m": 0.2})
    assert trial.vehicle.airframe == VEHICLE.airframe.model_copy(update={"radius_m": 0.2})
    assert trial.vehicle.link.delay_s > 0 and trial.sensor.kind == "grid"


def test_the_field_aircraft_crosses_a_forest_in_wind_and_tracks_worse_than_with_an_exact_state():
    wind = {"conditions": {"wind_mps": [0, 4, 0], "gust_mps": 1.5}}
    flight = nprim.fly(scenario="sparse", preset="field", worlds="tuning", vehicle=wind)
    assert flight.outcome == "success" and 0.04 < flight.measures["tracking_rms_m"] < 0.1
    late = nprim.fly(scenario="sparse", preset="field", worlds="tuning", vehicle=wind | {"link": {"delay_s": 0.05}})
    assert late.measures["tracking_rms_m"] > 1.2 * flight.measures["tracking_rms_m"]


def test_the_estimators_errors_have_their_stated_size_and_correlation_time():
    settings = Estimator(position_m=(0.2, 0.1), velocity_mps=(0.05, 0.0), velocity_time_s=0.2, attitude_deg=(0, 2))
    error, state = EstimatorError(settings, np.random.default_rng(0)), level_state((0.0, 0.0, 0.0), 0.0)
    estimates = np.array([error.estimate(state) for _ in range(100_000)])
    np.testing.assert_allclose(estimates[:, :6].std(axis=0), [0.2, 0.2, 0.1, 0.05, 0.05, 0], rtol=0.1)
    assert np.std([yaw_of(one[ATTITUDE:]) for one in estimates[::50]]) == pytest.approx(math.radians(2), rel=0.1)
    lag = round(0.2 / STEP_S)
    assert np.corrcoef(estimates[lag:, 3], estimates[:-lag, 3])[0, 1] == pytest.approx(1 / math.e, abs=0.05)


def fields_of(name, sitl, times_s):
    sensors, body = Sensors(sitl, None, np.random.default_rng(0)), Body(VEHICLE.airframe, 0.0, 0.0, 0.0)
    return [message.fields for time_s in times_s for message in sensors.measure(time_s, body) if message.name == name]


def test_ordinary_gps_wanders_by_metres_and_rtk_does_not():
    for gps, low_m, high_m in (("rtk", 0.0, 0.1), ("ordinary", 0.5, 4.0)):
        heights_m = [fix["alt"] / 1e3 for fix in fields_of("HIL_GPS", Sitl(gps=gps), np.arange(5000) / 10)]
        assert low_m < np.std(heights_m) < high_m and np.diff(heights_m).std() < 0.15


def test_a_compass_error_turns_the_field_by_that_much():
    def bearing_deg(error_deg):
        (reading,) = fields_of("HIL_SENSOR", Sitl(compass_error_deg=error_deg), [0.0])
        return math.degrees(math.atan2(reading["ymag"], reading["xmag"]))

    assert abs(bearing_deg(15) - bearing_deg(0)) == pytest.approx(15, abs=0.5)


def test_a_link_delay_holds_datagrams_back_both_ways(monkeypatch):
    wire, arrived, now_s = Wire(delay_s=0.05), [], [0.0]
    monkeypatch.setattr("time.monotonic", lambda: now_s[0])
    wire.port = wire.socket.getsockname()[1]  # so that what it passes down comes back up
    with wire.socket:
        for step in range(30):
            now_s[0] = step / 128
            wire.carry(lambda upward, step=step: arrived.extend([step] * len(upward)) or [bytes(12)] * (step == 0))
    assert arrived == [15]  # 7 steps down, 1 to be read, and 7 up


@pytest.mark.parametrize(
    "saved", [lambda text: text, lambda text: "\ufeff" + text.replace("\n", "\r\n").replace("\t", " ")]
)
def test_a_users_gains_and_failsafes_are_flown_and_their_hardware_is_not(tmp_path, saved):
    (tmp_path / "a.params").write_bytes(saved(SAVED).encode())
    parameters = read_parameter_file(tmp_path / "a.params")
    assert parameters == pytest.approx({"COM_OF_LOSS_T": 0.3, "MC_ROLL_P": 6.5})
    assert px4_parameters(Sitl(parameters=parameters), VEHICLE).items() >= parameters.items()


@pytest.mark.parametrize(
    ("arguments", "content", "cause"),
    [
        ("bench --dry-run --preset feld", "", "did you mean 'field'"),
        ("sitl --out x --gps ordinary", "", "need --px4"),
        ("sitl --out x --gps plain", "", "'rtk' or 'ordinary'"),
        ("sitl --out x --link-delay 20", "", "link.delay_s"),
        ("sitl --out x --px4-params a", SAVED + "1\t1\tCOM_OBL_RC_ACT\t3\t6", "COM_OBL_RC_ACT is 3"),
        ("sitl --out x --px4-params a", "MC_ROLL_P,6.5", "line 1"),
        ("sitl --out x --px4-params a", "1 1 ATC_RAT_RLL_P 0.135 9", "PX4 multicopter"),
    ],
)
def test_a_mistake_is_named(command, arguments, content, cause):
    Path("a").write_text(content)
    assert cause in command(arguments, is_refused=True)
