"""Training a user's `nprim.Recipe`."""

import sys
from itertools import islice

import pytest
import torch
from torch import nn
from torch.utils.data import DataLoader

import nprim
from nprim_models.policies.policy import Policy
from nprim_models.training import batches
from nprim_models.training.dataset import DatasetIndex
from nprim_models.training.recipes import default_settings
from nprim_models.training.trainer import Trainer

LAYERS = """
from torch import nn

class Net(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(7, width), nn.ReLU(), nn.Linear(width, 3))

    def forward(self, image, state):
        return state[:, 4:] + 0.1 * self.layers(state)
"""
RECIPE = """
import nprim
from own_layers import Net

class Mine(nprim.Recipe):
    input, output = "range_image", "end_state"
    epochs, width = 2, 8

    def model(self):
        return Net(self.width)
"""


class Regularised(nn.Module):
    def __init__(self, outputs=3):
        super().__init__()
        self.layers = nn.Sequential(nn.LazyLinear(32), nn.BatchNorm1d(32), nn.Dropout(0.2), nn.Linear(32, outputs))

    def forward(self, image, state):
        return self.layers(torch.cat([1 - image.flatten(1), state], dim=1))


class Small(nprim.Recipe):
    input, output, input_shape = "range_image", "end_state", (4, 6)
    epochs, batch, validation_share, learning_rate = 3, 32, 0.3, 1e-2

    def model(self):
        return Regularised()


def metadata(path):
    return Policy(path.read_bytes(), "test").metadata


@pytest.fixture
def write_modules(tmp_path):
    """Writes the user's files, and makes Python forget them, as a new process would."""

    def write(layers=LAYERS):
        (tmp_path / "own_layers.py").write_text(layers)
        (tmp_path / "own_recipe.py").write_text(RECIPE)
        for name in ("own_layers", "own_recipe"):
            sys.modules.pop(name, None)

    write()
    yield write
    write()


def test_a_named_recipe_is_read_again_after_its_files_are_edited(write_modules, tmp_path):
    def layers_of(name):
        return default_settings(f"own_recipe:{name}", tmp_path)._recipe().model().layers

    assert isinstance(layers_of("Mine")[1], nn.ReLU)
    (tmp_path / "own_layers.py").write_text(LAYERS.replace("ReLU", "Sigmoid"))
    assert isinstance(layers_of("Mine")[1], nn.Sigmoid)
    (tmp_path / "own_recipe.py").write_text(RECIPE + "class Wide(Mine):\n    width = 9")
    assert layers_of("Wide")[0].out_features == 9


def test_it_learns_what_it_cannot_from_shuffled_labels(dataset_folder, tmp_path):
    class Shuffled(Small):
        def loss(self, model, batch):
            return super().loss(model, batch | {"end_state": batch["end_state"].roll(1, 0)})

    _, validation = nprim.Dataset(dataset_folder, Small.input, Small.input_shape).split(Small.validation_share)
    (batch,) = DataLoader(validation, batch_size=len(validation))
    errors = []
    for recipe in (Small, Shuffled):
        network = torch.jit.load(
            nprim.train(dataset_folder, tmp_path / f"{recipe.__name__}.pt", recipe=recipe, epochs=5)
        )
        errors.append((network(batch["range_image"], batch["state"]) - batch["end_state"]).square().mean().item())
    assert errors[0] < 0.8 * errors[1]
    assert min(metadata(tmp_path / "Small.pt").provenance["validation_losses"]) == pytest.approx(errors[0], rel=1e-3)


def test_the_loss_gets_the_datasets_items_with_the_model_in_the_right_mode(dataset_folder, tmp_path):
    seen = {True: [], False: []}

    class Recording(Small):
        input, input_shape = "points", (20, 3)

        def loss(self, model, batch):
            seen[model.training].append(batch)
            return super().loss(model, batch)

    dataset = nprim.Dataset(dataset_folder, "points", (20, 3))
    training, validation = dataset.split(0.3)
    nprim.train(dataset_folder, tmp_path / "p.pt", recipe=Recording, epochs=1, batch=len(training) - 1)
    assert [len(batch["state"]) for batch in seen[True]] == [len(training) - 1]  # one alone would fail in batch norm
    given = {key: torch.cat([batch[key] for batch in seen[False]]) for key in seen[False][0]}
    order = (10_000 * given["episode"] + given["step"]).argsort()
    (expected,) = DataLoader(validation, batch_size=len(validation))
    torch.testing.assert_close({key: values[order] for key, values in given.items()}, expected, atol=1e-6, rtol=0)


def test_a_resumed_run_with_dropout_and_batch_norm_equals_an_unbroken_one(dataset_folder, tmp_path, monkeypatch):
    dataset = DatasetIndex.open(dataset_folder)
    monkeypatch.setattr(batches, "BLOCK_SAMPLES", dataset.samples // 3)
    broken = Trainer(dataset, default_settings(Small), tmp_path / "broken.pt.checkpoint", None)
    steps = len(list(broken.run_epoch()))
    list(islice(broken.run_epoch(), steps - 1))
    assert broken.progress.block > 0
    files = [tmp_path / "broken.pt", tmp_path / "unbroken.pt"]
    for file in files:
        trainer = Trainer(dataset, default_settings(Small), file.with_suffix(".pt.checkpoint"), None)
        while not trainer.finished:
            list(trainer.run_epoch())
        file.write_bytes(trainer.export())
    assert metadata(files[0]) == metadata(files[1])
    torch.testing.assert_close(*(torch.jit.load(file).state_dict() for file in files), atol=0, rtol=0)


def test_a_settings_file_sets_hyperparameters(command, write_modules, dataset_folder, tmp_path):
    (tmp_path / "wide.toml").write_text("width = 24")
    command(f"train {dataset_folder} --recipe own_recipe:Mine --config wide.toml --out p.pt")
    assert torch.jit.load("p.pt").state_dict()["network.layers.0.bias"].shape == (24,)
    assert "nprim_train_loss" in (tmp_path / "p.pt.prom").read_text()
    for text, cause in (("widht = 24", "did you mean 'width'"), ("width = 2.5", "integer"), ("epochs = 0", "epochs")):
        (tmp_path / "wrong.toml").write_text(text)
        arguments = f"train {dataset_folder} --recipe own_recipe:Mine --config wrong.toml --out q.pt"
        assert cause in command(arguments, is_refused=True)


def test_a_change_to_an_imported_file_refuses_the_checkpoint(command, write_modules, dataset_folder, tmp_path):
    settings, checkpoint = default_settings("own_recipe:Mine"), tmp_path / "p.pt.checkpoint"
    list(Trainer(DatasetIndex.open(dataset_folder), settings, checkpoint, None).run_epoch())
    arguments = f"train {dataset_folder} --recipe own_recipe:Mine --out p.pt"
    write_modules(LAYERS.replace("nn.ReLU()", "nn.Softplus()"))
    assert "source code" in command(arguments, is_refused=True) and checkpoint.exists()
    write_modules(f"# A comment changes nothing.{LAYERS}")
    printed = command(arguments)
    assert "epoch 2:" in printed and "epoch 1:" not in printed


def test_an_edit_to_a_notebooks_network_counts_as_changed_source():
    def record(layers):
        cells = {"__name__": "notebook"}
        exec(layers + RECIPE.replace("from own_layers import Net", ""), cells)
        return default_settings(cells["Mine"]).record()

    assert record(LAYERS) == record(f"unrelated = 1{LAYERS}") != record(LAYERS.replace("0.1", "0.2"))


@pytest.mark.parametrize(
    ("members", "cause"),
    [
        ({"model": lambda _: Regularised(outputs=4)}, r"shape \(1, 4\)"),
        ({"model": lambda _: 1 / 0}, r"Faulty.model failed: ZeroDivisionError.*test_own_recipes.py, line"),
        ({"model": lambda _: None}, "must return a torch.nn.Module"),
        ({"loss": lambda _, model, batch: batch["labels"]}, "Faulty.loss failed: KeyError: 'labels'"),
        ({"loss": lambda _, model, batch: batch["state"]}, "one element"),
        ({"loss": lambda _, model, batch: batch["state"].mean()}, "no gradient"),
        ({"output": None}, "output is missing"),
        ({"lr": 0.1}, "learning_rate"),
    ],
)
def test_a_faulty_recipe_is_refused_before_it_is_trained(members, cause, dataset_folder, tmp_path):
    with pytest.raises(nprim.InputError, match=cause):
        nprim.train(dataset_folder, tmp_path / "p.pt", recipe=type("Faulty", (Small,), members))
    assert not (tmp_path / "p.pt").exists() and not (tmp_path / "p.pt.checkpoint").exists()


def test_a_pipeline_finds_the_recipe_beside_its_file_and_checks_it_first(command, write_modules, tmp_path, monkeypatch):
    steps = "samples = 400\nrecipe = 'own_recipe:Mine'\n[train]\nwidth = 4\n[bench]\nepisodes = 1\nworlds = 'tuning'"
    (tmp_path / "steps.toml").write_text(steps)
    (tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir(tmp_path / "elsewhere")
    write_modules(LAYERS.replace("state[:, 4:] + 0.1 * self.layers(state)", "state"))
    assert "shape (1, 7)" in command("pipeline ../steps.toml --out run --workers 1", is_refused=True)
    assert not (tmp_path / "elsewhere" / "run" / "dataset").exists()
    write_modules()
    command("pipeline ../steps.toml --out run --workers 1")
    assert nprim.load_results("run/bench")[["guard", "outcome"]].to_numpy().tolist() == [["full", "success"]]
