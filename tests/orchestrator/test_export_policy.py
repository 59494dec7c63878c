"""`nprim.export_policy`, and the flights of what it writes."""

import copy
import io

import gymnasium
import numpy as np
import pytest
import torch
from torch import nn

import nprim
from nprim_flight.onboard.planners import OnboardPolicy
from nprim_models.policies.policy import Policy
from nprim_models.policies.shipped import SHIPPED_POLICIES
from nprim_models.policies.virtual_sensor import as_seen_by
from nprim_models.scan import Scan, Sensor, ray_grid
from nprim_sim_workers.sitl.failing_policy import write_failing_policy

IMAGE = {"input": "range_image", "output": "end_state"}
MID360 = Sensor(kind="mid360", mount_tilt_deg=-20)


class Steering(nn.Module):
    """Heads for the goal, and a little to wherever its layers say."""

    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Flatten(), nn.Linear(384, 8), nn.BatchNorm1d(8), nn.Dropout(), nn.Linear(8, 3))

    def forward(self, image, state):
        return state[:, 4:] + 0.1 * self.layers(image)


class Calling(Steering):
    """A Python function decides its output, so it cannot be scripted."""

    def __init__(self, function):
        super().__init__()
        self.functions = {"": function}

    def forward(self, image, state):
        return self.functions[""](super().forward(image, state), state)


class Branching(Steering):
    """It can be scripted, and a trace would keep only one branch."""

    def forward(self, image, state):
        return state[:, 4:] if state[0, 0] < 1 else self.layers(image)


def reloaded(module):
    return torch.jit.load(io.BytesIO(module.save_to_buffer()))


def opened(path):
    return Policy(path.read_bytes(), path.name)


def saved(module, path):
    torch.jit.script(module).save(path)
    return path


def with_weight_norm():
    network = Steering()
    with pytest.warns(FutureWarning):
        nn.utils.weight_norm(network.layers[1])
    return network


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize("build", [Steering, Branching, lambda: Calling(lambda end, _: end / 2), with_weight_norm])
def test_the_file_computes_what_the_module_does_and_the_module_is_untouched(build, tmp_path):
    network = build()
    before, attributes, rng_state = copy.deepcopy(network.state_dict()), set(vars(network)), torch.get_rng_state()
    policy = opened(nprim.export_policy(network, tmp_path / "new" / "p.pt", **IMAGE))
    assert network.training and set(vars(network)) == attributes and torch.get_rng_state().equal(rng_state)
    torch.testing.assert_close(network.state_dict(), before, atol=0, rtol=0)
    assert policy.passes_self_test()
    for speed_mps in (0.0, 4.0):
        image, state = torch.rand(1, 16, 24), torch.tensor([[speed_mps, 0, 1, 0, 0.6, 0.8, 0]])
        expected = network.eval()(image, state).detach()
        np.testing.assert_allclose(policy.infer(image.numpy(), state.numpy()), expected, atol=1e-5)


@pytest.mark.parametrize("form", ["scripted", "frozen", "traced", "file"])
def test_plain_torchscript_is_taken_in_any_form(form, tmp_path):
    network, inputs = Steering(), (torch.rand(1, 16, 24), torch.rand(1, 7))
    given = {
        "scripted": lambda: reloaded(torch.jit.script(network)),
        "frozen": lambda: reloaded(torch.jit.freeze(torch.jit.script(network.eval()))),
        "traced": lambda: torch.jit.trace(network.eval(), inputs),
        "file": lambda: saved(network, tmp_path / "plain.pt"),
    }[form]()
    policy = opened(nprim.export_policy(given, tmp_path / "p.pt", **IMAGE))
    np.testing.assert_allclose(policy.infer(*map(np.asarray, inputs)), network.eval()(*inputs).detach(), atol=1e-5)


@pytest.mark.parametrize(
    ("function", "declared", "cause"),
    [
        (lambda end, _: end, {"output": "coefficients"}, r"shape \(1, 3\) .* \(1, 9\)"),
        (lambda end, _: end, {"input": "points"}, r"fails on points of shape \(1, 666, 3\)"),
        (lambda end, _: end, {"output": "action"}, "end_state"),
        (lambda end, state: (end, state), {}, "returns a tuple"),
        (lambda end, _: end + torch.randn(3), {}, "two different outputs"),
        (lambda end, state: end / state[0, 0], {}, "not finite"),
        (lambda end, state: end if state[0, 0] > 1 else -end, {}, "cannot be exported.*other outputs"),
        (lambda end, _: torch.tensor(np.tanh(end.detach().numpy())), {}, "cannot be exported.*other outputs"),
    ],
)
def test_a_network_that_would_fly_wrongly_is_refused_in_one_line(function, declared, cause, tmp_path):
    with pytest.raises(nprim.InputError, match=cause) as refusal:
        nprim.export_policy(Calling(function), tmp_path / "p.pt", **IMAGE | declared)
    assert "\n" not in str(refusal.value) and not list(tmp_path.iterdir())


def test_only_an_earlier_export_is_replaced(tmp_path):
    plain, trained = saved(Steering(), tmp_path / "plain.pt"), tmp_path / "trained.pt"
    trained.write_bytes(SHIPPED_POLICIES["neural-primitive"].read_bytes())
    for path, cause in ((plain, "not a policy"), (trained, "from `nprim train`")):
        before = path.read_bytes()
        with pytest.raises(nprim.InputError, match=cause):
            nprim.export_policy(plain, path, **IMAGE)
        assert path.read_bytes() == before
    first = nprim.export_policy(Steering(), tmp_path / "p.pt", **IMAGE).read_bytes()
    assert nprim.export_policy(Steering(), tmp_path / "p.pt", **IMAGE).read_bytes() != first


def test_a_benchmark_of_plain_torchscript_points_to_export_policy(command, tmp_path):
    saved(Steering(), tmp_path / "plain.pt")
    assert "export_policy" in command("bench --planners plain.pt --dry-run", is_refused=True)


def test_the_papers_network_flies_the_same_as_a_custom_one(tmp_path):
    path = nprim.export_policy(SHIPPED_POLICIES["npe2enet"], tmp_path / "p.pt", input="points", output="coefficients")
    custom, built_in = (nprim.fly(planner, guard="off", worlds="tuning") for planner in (path, "npe2enet"))
    assert custom.outcome == built_in.outcome
    np.testing.assert_allclose(custom.position_m[:1000], built_in.position_m[:1000], atol=1e-3)


@pytest.mark.parametrize(("guard", "outcome"), [("off", "collision"), ("full", "success")])
def test_an_agent_flies_the_same_in_the_environment_and_as_a_policy(tmp_path, guard, outcome):
    """They round differently, by 1e-7 m. That can tip a later choice of route, so only the first ones are compared."""
    torch.manual_seed(0)
    network, env = Steering().eval(), gymnasium.make("nprim:Flight-v0", guard=guard, worlds="tuning", speed_mps=5)
    (seen, info), is_over, infos = env.reset(seed=1), False, []
    while not is_over:
        action = network(torch.tensor(seen["range_image"][None]), torch.tensor(seen["state"][None]))
        seen, _, *endings, info = env.step(action[0].detach().numpy())
        is_over = any(endings)
        infos.append(info)
    path = nprim.export_policy(network, tmp_path / "p.pt", **IMAGE, sensor=env.unwrapped.sensor)
    flight = nprim.fly(path, seed=1, guard=guard, worlds="tuning", speed_mps=5)
    assert flight.outcome == info["outcome"] == outcome
    last = [one for one in infos if one["guard_interventions"] <= 1][-1]
    assert last["time_s"] > 1 and last["guard_interventions"] == (guard == "full")
    step = min(round(200 * last["time_s"]), len(flight.position_m) - 1)
    np.testing.assert_allclose(flight.position_m[step], last["position_m"], atol=1e-4)


def test_sitls_policy_fault_passes_the_self_test_and_strikes_a_custom_network_in_flight(tmp_path):
    content = nprim.export_policy(Steering(), tmp_path / "p.pt", **IMAGE).read_bytes()
    write_failing_policy(content, "policy-raises", 64.0, tmp_path / "failing.pt")
    assert opened(tmp_path / "failing.pt").passes_self_test()
    flight = nprim.fly(tmp_path / "failing.pt", "sparse", worlds="tuning")
    assert flight.outcome == "planner_error" and np.linalg.norm(flight.position_m[-1] - flight.position_m[0]) > 10


@pytest.mark.parametrize("trained", [Sensor(), Sensor(kind="depth", mount_tilt_deg=5, columns=32, rows=20)])
def test_a_wider_denser_scan_is_resampled_to_one_point_on_each_ray_of_the_trained_sensor(trained):
    rays_S = ray_grid(359.0, 179.0, 1100, 550)
    shells_S = np.concatenate([range_m * rays_S for range_m in (4.0, 3.0)])  # the nearer one hides the other
    seen = as_seen_by(trained, Scan(MID360, 0.0, np.eye(3), np.ones(3), shells_S, np.zeros(len(shells_S))))
    np.testing.assert_allclose(np.linalg.norm(seen.points_S, axis=1), 3.0)
    np.testing.assert_allclose(seen.points_S / 3, trained.rays_S, atol=0.04)
    beyond = Scan(MID360, 0.0, np.eye(3), np.ones(3), 7 * rays_S[::50], np.zeros(len(rays_S[::50])))
    assert not len(as_seen_by(trained, beyond).points_S)


@pytest.mark.parametrize(
    ("trained", "may_fly"),
    [
        (Sensor(), True),
        (MID360, True),
        (Sensor(kind="mid360", mount_tilt_deg=-10), False),
        (Sensor(horizontal_deg=180), False),
        (Sensor(mount_tilt_deg=20), False),
        (Sensor(range_m=20), False),
    ],
)
def test_it_flies_an_aircraft_only_if_the_lidar_covers_its_view(trained, may_fly, tmp_path):
    policy = opened(nprim.export_policy(Steering(), tmp_path / "p.pt", **IMAGE, sensor=trained))
    assert (policy.metadata.mount_problem(MID360) is None) == may_fly
    with pytest.raises(nprim.InputError, match="was not trained for"):
        OnboardPolicy(policy, "p.pt").sensor_from(Sensor(kind="mid360"))


def test_saved_weights_are_refused_with_the_way_to_export_them(tmp_path):
    torch.save(torch.nn.Linear(1, 1).state_dict(), tmp_path / "weights.pt")
    with pytest.raises(nprim.InputError, match="load it into your network"):
        nprim.export_policy(tmp_path / "weights.pt", tmp_path / "p.pt", input="points", output="end_state")
