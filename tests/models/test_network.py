import subprocess
import sys
import zipfile
from io import BytesIO

import numpy as np
import pytest
import torch
from hypothesis import given

from nprim_models.errors import InputError
from nprim_models.planners.network_inputs import PADDING_M, fit_cloud
from nprim_models.policies.metadata import PolicyMetadata
from nprim_models.policies.npe2enet.network import Npe2eNet
from nprim_models.policies.policy import Policy, export
from nprim_models.policies.shipped import SHIPPED_POLICIES
from nprim_models.primitives.library import Library
from nprim_models.scan import Sensor
from nprim_models.training import sparse_pooling
from nprim_models.training.npe2enet import Npe2eSettings, augment
from rigs import rngs

METADATA = PolicyMetadata(recipe="npe2enet", points=666, sensor=Sensor(), mounts=(), library=Library())
EXAMPLE = np.ones((1, 666, 3), np.float32), np.ones((1, 7), np.float32)


@pytest.fixture
def network():
    torch.manual_seed(0)
    return Npe2eNet()


@pytest.fixture
def inputs():
    rng = np.random.default_rng(0)
    clouds = [fit_cloud(rng.uniform(-5, 5, (size, 3)), 666, rng) for size in (0, 1, 300, 666, 2000, 650, 700)]
    return torch.from_numpy(np.array(clouds)), torch.from_numpy(rng.standard_normal((len(clouds), 7), np.float32))


def test_it_has_the_papers_size(network):
    assert sum(parameter.numel() for parameter in network.parameters()) == 355_241


def test_the_order_of_points_does_not_matter(network, inputs):
    points, state = inputs
    torch.testing.assert_close(network(points.flip(1), state), network(points, state))


def test_sparse_pooling_gives_the_plain_output_and_gradient(network, inputs):
    plain, sparse = network(*inputs), sparse_pooling.forward(network, *inputs, torch.float32)
    torch.testing.assert_close(sparse, plain)
    gradients = (torch.autograd.grad(output.square().sum(), network.parameters()) for output in (sparse, plain))
    torch.testing.assert_close(*gradients, atol=1e-5, rtol=1e-3)
    torch.testing.assert_close(sparse_pooling.forward(network, *inputs, torch.bfloat16), plain, atol=1e-3, rtol=0)


@given(rngs)
def test_a_cloud_is_padded_or_drawn_without_repeats(rng):
    points = rng.uniform(-5, 5, (rng.integers(0, 1400), 3)).astype(np.float32)
    cloud = fit_cloud(points, 666, rng)
    kept = min(len(points), 666)
    assert len({*map(tuple, cloud[:kept])} & {*map(tuple, points)}) == kept
    assert cloud.shape == (666, 3)
    assert (cloud[kept:] == PADDING_M).all()


def test_downsampling_favours_no_part_of_the_scan():
    points = np.repeat(np.arange(2000, dtype=np.float32)[:, None], 3, axis=1)
    rng = np.random.default_rng(0)
    assert np.mean([fit_cloud(points, 666, rng).mean() for _ in range(100)]) == pytest.approx(999.5, abs=8)


def test_augmentation_has_the_papers_statistics():
    rng, cloud = np.random.default_rng(0), np.tile(np.float32([4, -1, 0]), (600, 1))
    drawn = [augment(cloud, Npe2eSettings(), rng) for _ in range(2000)]
    sizes = np.array([len(points) for points in drawn])
    assert (sizes < 600).mean() == pytest.approx(0.6, abs=0.04)
    assert 300 <= sizes.min() < 305
    np.testing.assert_allclose(np.concatenate(drawn).astype(float).std(axis=0), [0.16, 0.04, 0], atol=2e-3)


def test_plain_torch_runs_an_exported_policy(network, inputs, tmp_path):
    (tmp_path / "policy.pt").write_bytes(export(network, METADATA, *EXAMPLE))
    torch.save([*inputs, network(*inputs).detach()], tmp_path / "case")
    program = """
import json, sys, torch
policy = torch.jit.load("policy.pt")
points, state, expected = torch.load("case")
torch.testing.assert_close(policy(points, state), expected)
assert json.loads(policy.settings)["library"]["duration_s"] == 2
assert not any(name.startswith("nprim") for name in sys.modules)
"""
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)


def test_a_policy_file_holds_no_path_of_the_trainers(network):
    archive = zipfile.ZipFile(BytesIO(export(network, METADATA, *EXAMPLE)))
    assert not any(b"site-packages" in archive.read(name) for name in archive.namelist())


def test_wrong_policy_files_are_named_for_what_they_are(network):
    good = export(network, METADATA, *EXAMPLE)
    foreign, weights = BytesIO(), BytesIO()
    torch.jit.save(torch.jit.script(torch.nn.Linear(2, 2)), foreign)
    torch.save(network.state_dict(), weights)
    flipped = bytearray(good)
    flipped[len(good) // 2] ^= 1
    for content, cause in [
        (b"", "not a whole TorchScript"),
        (good[:-100], "not a whole TorchScript"),
        (weights.getvalue(), "not a TorchScript file that torch .* can load"),
        (bytes(flipped), "damaged"),
        (foreign.getvalue(), "no `settings`"),
        (export(network, METADATA.model_copy(update={"version": 99}), *EXAMPLE), "format 99"),
    ]:
        with pytest.raises(InputError, match=f"p.pt .*{cause}"):
            Policy(content, "p.pt")


def test_the_shipped_policy_is_the_papers_network():
    module = torch.jit.load(SHIPPED_POLICIES["npe2enet"])
    Npe2eNet().load_state_dict(module.state_dict())
    assert Policy((SHIPPED_POLICIES["npe2enet"]).read_bytes(), "shipped").metadata.provenance["finished"]
