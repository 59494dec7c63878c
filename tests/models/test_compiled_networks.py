"""The fast paths against the TorchScript in the same file."""

import io
import os
import subprocess
import sys
import zipfile

import numpy as np
import pytest
import torch
from hypothesis import given

from nprim_models.planners.network_inputs import fit_cloud
from nprim_models.policies.default_policy import policy_for_simulation
from nprim_models.policies.policy import Policy, export
from nprim_models.policies.ranker.features import features_of, view_of
from nprim_models.policies.ranker.inference import RankerInference
from nprim_models.policies.ranker.network import Ranker
from nprim_models.policies.ranker.torch_features import Features
from nprim_models.policies.shipped import SHIPPED_POLICIES
from nprim_models.primitives.velocity_changes import LATTICE
from nprim_models.scan import Sensor
from nprim_models.training.ranker import example
from rigs import BRIEFING, rngs, shipped

EXAMPLE = example()


def exported(network):
    return Policy(export(network, shipped("neural-primitive").metadata, *EXAMPLE), "test")


def test_the_fast_path_chooses_as_its_file_does():
    policy, inputs = shipped("neural-primitive"), RankerInference.test_inputs
    assert policy.has_fast_path
    cases = [case for seed in range(1, 13) for case in inputs(None, np.random.default_rng(seed))]
    agreed = [np.allclose(policy.infer(*case), policy.forward(*case), 1e-3, 1e-4) for case in cases]
    assert sum(agreed) >= len(cases) - 1  # rounding may decide between two primitives of the same cost


@given(rngs)
def test_the_compiled_features_are_those_of_the_file(rng):
    points, state, tracks = list(RankerInference.test_inputs(None, rng))[rng.integers(8)]
    plain, tensors = Features(), [torch.from_numpy(one) for one in (points, state, tracks)]
    situation = plain.situation_of(tensors[1])
    scaled, rows = tensors[0] / situation.size_m, torch.tensor(LATTICE, dtype=torch.float32)
    expected = plain(situation, scaled, plain.ray_table(situation, scaled), tensors[2], rows).numpy()
    differences = np.abs(features_of(view_of(points, state, tracks), LATTICE) - expected)
    assert (differences > 5e-3).mean() < 1e-3  # a point may lie right at the end of a cone


@given(rngs)
def test_npe2enet_without_repeated_padding_computes_what_its_file_does(rng):
    policy, state = shipped("npe2enet"), rng.normal(0, 2, (2, 7)).astype(np.float32)
    clouds = np.array([fit_cloud(rng.uniform(-5, 5, (rng.choice([0, 1, 49, 900]), 3)), 666, rng) for _ in state])
    assert policy.has_fast_path
    np.testing.assert_allclose(policy.infer(clouds, state), policy.forward(clouds, state), atol=1e-4)


def test_the_fast_path_is_verified_before_the_first_plan(monkeypatch):
    policy = exported(Ranker((32, 16)))
    policy.planner(BRIEFING, Sensor(), np.random.default_rng(0))
    monkeypatch.setattr("nprim_models.policies.fast_path.run_module", lambda *_: pytest.fail("verified in flight"))
    assert np.isfinite(policy.infer(*EXAMPLE)).all() and policy.has_fast_path


def test_other_weights_and_widths_are_compiled_too():
    torch.manual_seed(0)
    network = Ranker((33, 7, 70))
    assert exported(network).has_fast_path and exported(network).passes_self_test()


@pytest.mark.parametrize("change", ["activation", "constant", "NaN"])
def test_a_file_that_computes_anything_else_is_flown_as_it_is(change):
    torch.manual_seed(0)
    network = Ranker((32, 16))
    if change == "activation":
        network.costs[1] = torch.nn.Tanh()
    elif change == "constant":
        network.features.k["BLENDING_S"] *= 9
    else:
        network.costs[0].bias.data[0] = np.nan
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
        ("neural-primitive", b"torch.argmin(", b"torch.argmax("),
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


def test_the_default_policy_is_read_without_torch_as_torch_reads_it():
    content = SHIPPED_POLICIES["neural-primitive"].read_bytes()
    quick, verified = policy_for_simulation(content, "test"), Policy(content, "test")
    assert type(quick) is not Policy and quick.metadata == verified.metadata and verified.has_fast_path
    for case in RankerInference.test_inputs(None, np.random.default_rng(0)):
        np.testing.assert_array_equal(quick.infer(*case), verified.infer(*case))
    assert type(policy_for_simulation(export(Ranker((8,)), quick.metadata, *EXAMPLE), "test")) is Policy
    program = "import sys, nprim; assert nprim.fly('neural-primitive', 'dense').time_s and 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", program], check=True)
