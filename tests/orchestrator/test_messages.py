"""A refusal is one short line whatever it repeats, and suggests the key that was meant."""

from pathlib import Path

import pytest

from nprim_models.core.settings import differences

AIRCRAFT = Path(__file__).parents[2] / "examples/flight/aircraft.toml"
BENCH, DOCTOR = "bench f.toml --dry-run", f"doctor f.toml --aircraft {AIRCRAFT}"
GOAL, LONG = "{ east_m = 5, north_m = 0, up_m = 2 },", "x" * 40_000


@pytest.fixture
def refusal(command, tmp_path):
    def run(arguments, toml):
        (tmp_path / "f.toml").write_text(toml, encoding="utf-8")
        return command(arguments, is_refused=True)

    return run


HUGE = {
    "goals": (DOCTOR, f"goals = [{GOAL * 1001}]", "goals has 1,001 items; the limit is 1,000"),
    "list": (BENCH, f"episodes = {list(range(9000))}", "episodes = [0, 1, 2"),
    "text": (BENCH, f"guard = '{'a b ' * 9000}'", "'full', 'check' or 'off'"),
    "key": (BENCH, f"{LONG} = 1", "unknown key 'xxx"),
    "own key": (BENCH, f"delays_s = {{ {LONG} = 2 }}", "less than or equal to 1"),
    "digits": (BENCH, f"episodes = {'9' * 9000}", "f.toml is not valid TOML"),
    "nesting": (BENCH, f"episodes = {'[' * 9000}{']' * 9000}", "f.toml is not valid TOML"),
    "name": (BENCH, f"planners = ['{LONG}']", "xxx"),
    "path": (BENCH, f"scenarios = ['{LONG}.toml']", "too long"),
    "option": (f"bench --dry-run --episodes {LONG}", "", "--episodes"),
}


@pytest.mark.parametrize("case", HUGE)
def test_huge_input_is_not_repeated_whole(refusal, case):
    arguments, toml, cause = HUGE[case]
    line = refusal(arguments, toml)
    assert len(line) < 500 and cause in line


@pytest.mark.parametrize(
    ("arguments", "toml", "meant"),
    [
        (BENCH, "speed = 4", "speeds_mps"),
        (BENCH, "delay = 0.1", "delays_s"),
        (BENCH, "sim = 'gazebo'", "simulation"),
        (BENCH, "seeds = 4", "seed"),
        (BENCH, "sensor.tilt = 4", "sensor.mount_tilt_deg"),
        (BENCH, "vehicle.airframe.thrust = 2", "vehicle.airframe.thrust_to_weight"),
        (BENCH, "vehicle.conditions.position = 1", "vehicle.conditions.position_noise_m"),
        (DOCTOR, "goals = [{ east_m = 5, north_m = 0, up_m = 2, lat = 3 }]", "goals.0.latitude_deg"),
    ],
)
def test_a_key_without_its_unit_or_plural_is_recognised(refusal, arguments, toml, meant):
    assert f"did you mean {meant!r}" in refusal(arguments, toml)


def test_a_change_in_a_long_list_is_named_by_its_place():
    before, after = ({"goals": [[0, 0, 2]] * 500 + [middle] + [[0, 0, 2]] * 500} for middle in ([1, 1, 2], [1, 1, 3]))
    assert differences(before, after) == ["goals.500 was [1, 1, 2] and is now [1, 1, 3]"]
