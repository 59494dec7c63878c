"""The compiled networks against the TorchScript in the same file."""

import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from hypothesis import given, settings

from nprim_models.planners.network_inputs import fit_cloud
from nprim_models.policies.clearance_field.network import ClearanceField
from nprim_models.policies.mlp import mlp
from nprim_models.policies.policy import Policy, export
from nprim_models.training.clearance_field import ClearanceFieldTask
from nprim_models.training.recipes import FieldRecipe
from rigs import rngs, shipped

EXAMPLE = ClearanceFieldTask(FieldRecipe(), 1).example()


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
    assert policy.is_compiled
    np.testing.assert_allclose(policy.infer(points, state), policy.forward(points, state), rtol=1e-3, atol=1e-4)


@given(rngs)
def test_the_compiled_npe2enet_computes_what_its_file_does(rng):
    policy, state = shipped("npe2enet"), rng.normal(0, 2, (2, 7)).astype(np.float32)
    clouds = np.array([fit_cloud(rng.uniform(-5, 5, (rng.choice([0, 1, 49, 900]), 3)), 666, rng) for _ in state])
    assert policy.is_compiled
    np.testing.assert_allclose(policy.infer(clouds, state), policy.forward(clouds, state), atol=1e-4)


def test_other_weights_widths_and_constants_are_compiled_too():
    torch.manual_seed(0)
    network = ClearanceField()
    network.offsets, network.safe_m, network.shares = mlp(7, 32, 48, 32, 12), 5.0, [1.0, 0.5]
    assert exported(network).is_compiled and exported(network).passes_self_test()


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
    assert not policy.is_compiled
    np.testing.assert_allclose(policy.infer(*EXAMPLE), policy.forward(*EXAMPLE), atol=1e-5)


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
