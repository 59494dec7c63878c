"""The default recipe learns from its labels: a small version of the getting-started page, and its control."""

import pytest

import nprim


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    folder = tmp_path_factory.mktemp("taught")
    return nprim.collect(folder, samples=900, scenarios="dense", speed_mps=4, preset="paper", workers=1)


@pytest.mark.parametrize(("shuffles_labels", "successes"), [(False, range(4, 7)), (True, range(2))])
def test_a_policy_flies_only_if_its_labels_are_true(dataset, tmp_path, shuffles_labels, successes):
    policy = nprim.train(dataset, tmp_path / "p.pt", epochs=2, epoch_samples=3000, shuffles_labels=shuffles_labels)
    flights = [nprim.fly(policy, "dense", seed=seed, guard="off", worlds="tuning") for seed in range(6)]
    assert sum(flight.outcome == "success" for flight in flights) in successes
