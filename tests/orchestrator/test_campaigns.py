from pathlib import Path

import pytest

from nprim_models.errors import InputError
from nprim_models.scan import MID360_TILT_DEG
from nprim_orchestrator.campaigns.campaign import read_campaign
from nprim_orchestrator.campaigns.trials import Folders, resolve
from rigs import resolved, trials_of

EXAMPLES = Path(__file__).parents[2] / "examples"
CAMPAIGN = """planners = ["expert", "npe2enet"]
speeds_mps = [2, 4]
episodes = 3

[sweep]
guard = ["off", "check"]
vehicle.conditions.mass_factor = [1, 1.2, 1.0]
"scenario.forest.rings" = [0, 5]
"""


def from_file(folder, content, options=(), studies=None):
    (folder / "campaign.toml").write_bytes(content.encode() if isinstance(content, str) else content)
    return resolve(read_campaign(folder / "campaign.toml", dict(options), studies), Folders())


def test_a_sweep_crosses_everything_and_flies_nothing_twice(tmp_path):
    campaign = from_file(tmp_path, CAMPAIGN)
    assert (len(campaign.trials), campaign.flights) == (3 * 2 * 2 * 2, 72)  # the expert has no guard to sweep
    for trial in campaign.trials:
        assert trial.labels["vehicle.conditions.mass_factor"] == trial.vehicle.conditions.mass_factor
        assert trial.labels["scenario.forest.rings"] == len(trial.course(0).world.capsules) / 20


@pytest.mark.parametrize("saved", [lambda text: text.replace("\n", "\r\n"), lambda text: "\ufeff" + text.rstrip()])
def test_a_file_from_windows_gives_the_same_run(tmp_path, saved):
    assert from_file(tmp_path, saved(CAMPAIGN)) == from_file(tmp_path, CAMPAIGN)


def test_studies_change_the_rest_of_the_file_and_options_win_over_both(tmp_path):
    text = CAMPAIGN + '[studies.plain]\n[studies.calm]\nepisodes = 5\nguard = "full"\ndelays_s.expert = 0.1'
    calm = from_file(tmp_path, text, studies=["calm"])
    assert {(t.planner, t.guard, t.vehicle.navigation.delay_s) for t in calm.trials} == {
        ("expert", "off", 0.1),
        ("npe2enet", "full", 0.02),
    }
    assert from_file(tmp_path, text).flights == 72 + calm.flights == 72 + 5 * 16
    assert from_file(tmp_path, text, {"episodes": 1, "guard": "off", "seed": None}).flights == 2 * 16


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("sweep.vehicle.conditions.gust = [1]", "did you mean 'vehicle.conditions.gust_mps'"),
        ("sweep.scenario.forest.ring = [1]", "did you mean 'forest.rings'"),
        ("sweep.input_noise = 0.1", "must be a list"),
        ("sweep.input_noise = [0.1, 7]", "input_noise = 7"),
        ("sweep.seed = [1, 2]", "cannot be swept"),
        ("swep.seed = [1]", "did you mean 'sweep'"),
        ("studies.a.episode = 1", "study a: unknown key 'episode'"),
        ("delays_s.exprt = 0.1", "did you mean 'expert'"),
        ('planners = ["official-ego"]', "ros.ego"),
        ('planners = ["official-ego"]\nros.ego = "."', "has no .*ego_planner_node"),
        ('planners = ["yopo"]\nsensor.kind = "mid360"', "depth image"),
        ("[sweep.vehicle.gains]\n" + "".join(f"{key} = {[*range(1, 99)]}\n" for key in ("tilt", "yaw")), "over 2,000"),
    ],
)
def test_a_mistake_is_named(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        from_file(tmp_path, text)


@pytest.mark.parametrize(
    ("sensor", "ranges_m", "rows", "tilt_deg"),
    [
        ({}, [12.9, 6, 9.7], [120, 40, 40], 0),
        ({"range_m": 6, "rows": 40}, [6, 6, 6], [40, 40, 40], 0),
        ({"kind": "mid360"}, [12.9, 6, 9.7], [120, 40, 40], MID360_TILT_DEG),
        ({"kind": "mid360", "mount_tilt_deg": 0}, [12.9, 6, 9.7], [120, 40, 40], 0),
    ],
)
def test_each_planner_keeps_its_own_sensor_but_for_what_the_campaign_sets(sensor, ranges_m, rows, tilt_deg):
    trials = trials_of(planners=["neural-primitive", "npe2enet", "expert"], speeds_mps=[7], sensor=sensor)
    assert [round(trial.sensor.range_m, 1) for trial in trials] == ranges_m
    assert [(trial.sensor.rows, trial.sensor.mount_tilt_deg) for trial in trials] == [(n, tilt_deg) for n in rows]


def test_only_yopo_has_its_wider_goal_and_it_has_no_guard():
    ours, yopo = resolved(planners=["neural-primitive", "yopo"]).trials
    assert [(trial.scenario.tolerance_m, trial.guard) for trial in (ours, yopo)] == [(1, "full"), (4, "off")]


@pytest.mark.parametrize(
    "name", ["ambush", "comparison", "continuity", "mount", "official-conditions", "policy", "rivals", "speed"]
)
def test_the_shipped_campaigns_resolve(name):
    folder = EXAMPLES / "studies"
    assert resolve(read_campaign(folder / f"{name}.toml", {}), Folders(folder, folder, folder)).flights > 0
