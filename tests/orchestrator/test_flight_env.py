"""The Gymnasium environment."""

import copy
import pickle
import warnings

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.utils.env_checker import check_env

import nprim

FORWARD = np.array([1, 0, 0], np.float32)


def make(**options):
    return gymnasium.make("nprim:Flight-v0", **options)


def run(env, seed, act):
    """Each step's result, to the end of the flight."""
    steps, (observation, info) = [], env.reset(seed=seed)
    while not (steps and any(steps[-1][2:4])):
        steps.append(env.step(act(observation, info)))
        observation, info = steps[-1][0], steps[-1][4]
        assert observation in env.observation_space
    return steps


def expert(_, info):
    return info["expert_action"]


def to_goal(observation, _):
    return observation["state"][4:]


@pytest.mark.parametrize(
    "options",
    [{}, {"input": "points", "action": "full", "guard": "full"}, {"sensor": {"kind": "mid360"}, "guard": "check"}],
)
def test_it_passes_gymnasiums_own_checks_without_a_warning(options):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        check_env(make(scenario="dense", **options).unwrapped)


def test_the_experts_label_crosses_forests_that_a_straight_line_does_not():
    env = make(worlds="tuning")
    flights = {act: [run(env, seed, act) for seed in range(5)] for act in (expert, to_goal)}
    assert [steps[-1][4]["outcome"] for steps in flights[expert]] == ["success"] * 5
    assert [steps[-1][4]["outcome"] for steps in flights[to_goal]] == ["collision"] * 5
    returns = {act: [sum(step[1] for step in steps) for steps in each] for act, each in flights.items()}
    assert min(returns[expert]) > max(returns[to_goal]) + 20


def test_the_image_shows_an_obstacle_on_the_side_that_the_expert_avoids():
    steps = run(make(worlds="tuning"), 0, expert)
    nearer_left = [
        step[0]["range_image"][6:10, 12:17].mean() - step[0]["range_image"][6:10, 7:12].mean() for step in steps
    ]
    leftward = [step[4]["expert_action"][1] for step in steps]
    assert np.corrcoef(nearer_left, leftward)[0, 1] < -0.2


def test_a_reward_is_shown_the_whole_flight_and_the_step_that_collides():
    transitions = []
    steps = run(make(reward=lambda step: transitions.append(step) or 7), 1, to_goal)
    assert {step[1] for step in steps} == {7.0}
    assert [step.min_clearance_m < 0.15 for step in transitions] == [False] * (len(steps) - 1) + [True]
    end = steps[-1][4]
    assert sum(step.elapsed_s for step in transitions) == pytest.approx(end["time_s"])
    assert sum(step.progress_m for step in transitions) == pytest.approx(
        64 - np.linalg.norm(end["position_m"] - (32, 0, 3))
    )


def test_under_the_full_guard_a_charge_at_the_goal_arrives_and_is_told_what_was_replaced():
    transitions = []
    end = run(make(guard="full", reward=lambda step: transitions.append(step) or 0), 1, to_goal)[-1][4]
    assert end["is_success"] and end["guard_interventions"] == sum(step.was_replaced for step in transitions) > 5


def test_training_worlds_are_not_the_benchmarks_and_benchmark_worlds_are():
    for worlds, is_same in (("training", False), ("benchmark", True)):
        options = {} if worlds == "training" else {"worlds": worlds}
        end = run(make(**options), 3, to_goal)[-1][4]
        straight = nprim.fly("straight", seed=3)
        assert (np.linalg.norm(end["position_m"] - straight.position_m[-1]) < 0.05) == is_same


@pytest.mark.parametrize("mode", ["sync", "async"])
def test_vectorised_environments_fly_as_single_ones_do(mode):
    alone = [run(make(), seed, expert)[:30] for seed in (5, 6)]
    options = {"vector_kwargs": {"context": "spawn"}} if mode == "async" else {}
    envs = gymnasium.make_vec("nprim:Flight-v0", 2, mode, **options)
    _, infos = envs.reset(seed=5)
    for steps in zip(*alone, strict=True):
        observations, rewards, _, _, infos = envs.step(infos["expert_action"])
        assert rewards.tolist() == [step[1] for step in steps]
        np.testing.assert_array_equal(observations["range_image"], [step[0]["range_image"] for step in steps])
    envs.close()


def test_hovering_ends_the_episode_and_a_further_step_is_refused():
    env = make()
    assert run(env, 0, lambda *_: np.zeros(3, np.float32))[-1][4]["outcome"] == "stuck"
    with pytest.raises(gymnasium.error.ResetNeeded):
        env.step(FORWARD)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"scenario": "dens"}, "did you mean 'dense'"),
        ({"guard": True}, "unknown guard"),
        ({"input": "image"}, "range_image"),
        ({"input": "points", "input_shape": (16, 24)}, "input_shape"),
        ({"vehicle": {"conditions": {"gust": 1}}}, "gust_mps"),
        ({"seed": 1}, "reset"),
        ({"guarded": True}, 'guard="full"'),
        ({"reward": 3}, "function"),
        ({"reward_fn": print}, "did you mean 'reward'"),
        ({"input": "points", "input_shape": 100}, "input_shape"),
    ],
)
def test_a_wrong_option_is_named(options, cause):
    with pytest.raises(nprim.InputError, match=cause):
        make(**options)


@pytest.mark.parametrize("action", [[np.nan, 0, 0], [1, 0]])
def test_a_wrong_action_is_refused_and_the_flight_goes_on(action):
    env = make().unwrapped
    env.reset(seed=0)
    with pytest.raises(nprim.InputError, match="finite numbers"):
        env.step(action)
    assert env.step(FORWARD)[4]["time_s"] > 0


@pytest.mark.parametrize("options", [{}, {"guard": "full"}, {"guard": "full", "sensor": {"kind": "mid360"}}])
def test_a_copy_made_in_flight_goes_on_exactly_as_the_original_does(options):
    def rest_of(env):
        steps = [env.step(FORWARD)]
        while len(steps) < 40 and not steps[-1][2]:
            steps.append(env.step(steps[-1][4]["expert_action"]))
        return np.concatenate([np.append(step[0]["range_image"], step[4]["position_m"]) for step in steps])

    env = make(**options)
    info = env.reset(seed=0)[1]
    for _ in range(20):
        info = env.step(info["expert_action"])[4]
    copies = [copy.deepcopy(env), pickle.loads(pickle.dumps(env))]
    original = rest_of(env)
    for one in copies:
        np.testing.assert_array_equal(rest_of(one), original)


def test_a_settings_file_gives_the_guard_and_the_worlds_unless_an_argument_does(tmp_path):
    def end(**options):
        info = run(make(**options), 0, to_goal)[-1][4]
        return info["outcome"], info["time_s"]

    (file := tmp_path / "settings.toml").write_text('guard = "full"\nworlds = "tuning"')
    assert end(config=file) == end(guard="full", worlds="tuning")
    assert end(config=file, guard="off", worlds="training") == end() != end(config=file)


def test_input_noise_changes_the_observation_and_not_the_labels():
    (exact, labels), (noisy, same) = (make(input_noise=noise).reset(seed=0) for noise in (0.0, 0.1))
    assert not np.array_equal(exact["state"], noisy["state"]) and noisy["state"].dtype == np.float32
    np.testing.assert_array_equal(labels["expert_clearance_m"], same["expert_clearance_m"])


class Dodger(torch.nn.Module):
    def forward(self, image, state):
        leftward = (image[:, 6:10, 8:12].mean((1, 2)) - image[:, 6:10, 12:16].mean((1, 2)))[:, None]
        return 0.9 * state[:, 4:] + leftward * torch.tensor([0.0, 1.0, 0.0])


@pytest.mark.parametrize("guard", ["off", "full"])
def test_an_exported_agent_flies_in_a_benchmark_as_it_did_in_the_environment(tmp_path, guard):
    def act(observation, _):
        return Dodger()(*(torch.from_numpy(observation[key])[None] for key in ("range_image", "state")))[0].numpy()

    end = run(make(worlds="tuning", guard=guard), 2, act)[-1][4]
    policy = nprim.export_policy(Dodger(), tmp_path / "dodger.pt", input="range_image", output="end_state")
    flight = nprim.fly(policy, seed=2, guard=guard, worlds="tuning")
    assert (flight.outcome, flight.time_s) == (end["outcome"], pytest.approx(end["time_s"]))
    np.testing.assert_allclose(flight.position_m[-1], end["position_m"], atol=1e-3)
    assert np.ptp(flight.position_m[:, 1]) > 0.3
