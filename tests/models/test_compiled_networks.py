"""The fast paths against the TorchScript in the same file."""

import io
import os
import subprocess
import sys
import zipfile

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from nprim_models.policies.clearance_field.network import ClearanceField
from nprim_models.training.clearance_field import ClearanceFieldTask, FieldSettings

from nprim_models.planners.network_inputs import fit_cloud
from nprim_models.policies.mlp import mlp
from nprim_models.policies.policy import Policy, export
from nprim_models.policies.shipped import SHIPPED_POLICIES
from nprim_models.scan import Sensor
from rigs import BRIEFING, rngs, shipped

EXAMPLE = ClearanceFieldTask(FieldSettings(), 1).example()


def exported(network):
    return Policy(export(network, shipped("neural-primitive").metadata, *EXAMPLE), "test")


@settings(max_examples=300)
@given(rngs)
def test_the_compiled_field_chooses_as_its_file_does(rng):
    policy, reach_m = shipped("neural-primitive"), rng.uniform(5, 8)
    trunks = rng.uniform((0.3, -4, 0), (6, 4, 0), (rng.choice([0, 2, 6, 40]), 1, 3))
    points = (trunks + rng.normal(0, (0.1, 0.1, 1.5), (len(trunks), 30, 3))).reshape(-1, 3).astype(np.float32)
    motion = rng.uniform(0, 4.4), 0, 0, *rng.normal(0, 2, 3), *rng.normal((8, 0, 0), rng.choice([1, 9]))
    state = np.float32([*motion, reach_m, reach_m / 2.5, rng.choice([0, 0.2])])
    assert policy.has_fast_path
    np.testing.assert_allclose(policy.infer(points, state), policy.forward(points, state), rtol=1e-3, atol=1e-4)


@given(rngs)
def test_npe2enet_without_repeated_padding_computes_what_its_file_does(rng):
    policy, state = shipped("npe2enet"), rng.normal(0, 2, (2, 7)).astype(np.float32)
    clouds = np.array([fit_cloud(rng.uniform(-5, 5, (rng.choice([0, 1, 49, 900]), 3)), 666, rng) for _ in state])
    assert policy.has_fast_path
    np.testing.assert_allclose(policy.infer(clouds, state), policy.forward(clouds, state), atol=1e-4)


def test_the_fast_path_is_verified_before_the_first_plan(monkeypatch):
    policy = exported(ClearanceField())
    policy.planner(BRIEFING, Sensor(), np.random.default_rng(0))
    monkeypatch.setattr("nprim_models.policies.fast_path.run_module", lambda *_: pytest.fail("verified in flight"))
    assert np.isfinite(policy.infer(*EXAMPLE)).all() and policy.has_fast_path


def test_other_weights_widths_and_constants_are_compiled_too():
    torch.manual_seed(0)
    network = ClearanceField()
    network.offsets, network.safe_m, network.shares = mlp(7, 32, 48, 32, 12), 5.0, [1.0, 0.5]
    assert exported(network).has_fast_path and exported(network).passes_self_test()


@pytest.mark.parametrize("change", ["activation", "width", "NaN"])
def test_a_file_that_computes_anything_else_is_flown_as_it_is(change):
    torch.manual_seed(0)
    network = ClearanceField()
    if change == "activation":
        network.offsets[1] = torch.nn.Tanh()
    elif change == "width":
        network.offsets = mlp(7, 64, 63, 64, 12)
    else:
        network.offsets[0].bias.data[0] = np.nan
    policy = exported(network)
    assert not policy.has_fast_path
    np.testing.assert_allclose(policy.infer(*EXAMPLE), policy.forward(*EXAMPLE), atol=1e-5)


class Wrapper(torch.nn.Module):
    """Differs from the network only for a goal at one exact distance, which no test input would find."""

    def __init__(self, network):
        super().__init__()
        self.network = network

    def forward(self, points, state):
        return self.network(points, state) * (2.0 if float(state[6]) == 33.0 else 1.0)


def test_a_wrapped_network_that_keeps_its_metadata_is_flown_as_it_is():
    policy, (points, state) = exported(Wrapper(shipped("neural-primitive")._module)), EXAMPLE
    state = np.float32([*state[:6], 33, *state[7:]])
    np.testing.assert_allclose(policy.infer(points, state), 2 * shipped("neural-primitive").forward(points, state))


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("neural-primitive", b"torch.add(comfort_m, float(", b"torch.sub(comfort_m, float("),
        ("npe2enet", b"decide(_0, state, )", b"decide(_0 * (torch.size(points, 1) / 666), state, )"),
    ],
)
def test_an_edited_program_with_the_same_classes_is_flown_as_it_is(name, old, new):
    edited = io.BytesIO()
    with zipfile.ZipFile(SHIPPED_POLICIES[name]) as source, zipfile.ZipFile(edited, "w") as target:
        assert any(old in source.read(entry) for entry in source.namelist())
        for entry in source.namelist():
            target.writestr(entry, source.read(entry).replace(old, new))
    assert not Policy(edited.getvalue(), name).has_fast_path


def test_a_kernel_is_cached_between_runs_until_a_file_that_it_calls_changes(tmp_path):
    start = "from nprim_models.core.compiling import compiled\n"
    (tmp_path / "nprim_outer.py").write_text(f"{start}from nprim_inner import g\n@compiled\ndef f(): return g()\n")
    program = "from nprim_outer import f; print(f(), len(f.stats.cache_hits))"
    printed = []
    for value in (1, 1, 22):
        (tmp_path / "nprim_inner.py").write_text(f"{start}@compiled\ndef g(): return {value}\n")
        environment = os.environ | {"PYTHONPATH": str(tmp_path)}
        printed.append(subprocess.check_output([sys.executable, "-c", program], env=environment, text=True).strip())
    assert printed == ["1 0", "1 1", "22 0"]
