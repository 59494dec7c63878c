"""Trains a user's `Recipe`: turns its attributes into settings, and its methods into a training task."""

import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, ClassVar, get_type_hints

import numpy as np
import torch
from pydantic import create_model
from torch import Tensor, nn

from nprim_models.core.config_files import changed
from nprim_models.core.geometry import Array
from nprim_models.errors import InputError
from nprim_models.policies.exporting import export_custom, one_line, sample_inputs
from nprim_models.policies.metadata import Interface
from nprim_models.training.batches import Samples, shuffled_batches
from nprim_models.training.items import ItemEncoder
from nprim_models.training.recipe import Recipe
from nprim_models.training.source_hash import bytecode_sha256
from nprim_models.training.task import TrainingData, TrainingSettings

_HYPERPARAMETER_TYPES = (bool, int, float, str, tuple, list, type(None))
_USUAL_NAMES = {"lr": "learning_rate", "batch_size": "batch"}  # the trainer would silently ignore these


class CustomSettings(TrainingSettings):
    """The base of one class of settings for each user's recipe, which adds the recipe's hyperparameters."""

    _recipe: ClassVar[type[Recipe]]
    _interface: ClassVar[Interface]

    def build_task(self, data: TrainingData) -> "CustomTask":
        return CustomTask(self._recipe, self._interface, self, data)

    def record(self) -> dict[str, Any]:
        """With the recipe's name, its interface and the hash of its source."""
        classes = [cls for cls in self._recipe.__mro__ if issubclass(cls, Recipe) and cls is not Recipe]
        hashes = [cls._module_sha256 or bytecode_sha256(cls) for cls in classes]
        source = {"name": self._recipe.__name__, "sha256": " ".join(hash[:16] for hash in dict.fromkeys(hashes))}
        return super().record() | {"source code": source | self._interface.model_dump(mode="json")}


def settings_of(recipe: type[Recipe]) -> CustomSettings:
    """A recipe's default settings, of a class that validates changes to them."""
    name = f"the recipe {recipe.__name__}"
    interface = Interface.declared(name, **{key: getattr(recipe, key, None) for key in Interface.model_fields})
    attributes = {key: getattr(recipe, key) for key in dir(recipe) if not key.startswith("_")}
    defaults = {
        key: value
        for key, value in attributes.items()
        if isinstance(value, _HYPERPARAMETER_TYPES) and key not in Interface.model_fields
    }
    for usual, ours in _USUAL_NAMES.items():
        if usual in defaults:
            raise InputError(f"{name} sets {usual}, which the trainer calls {ours}; rename it")
    shared = {key: defaults.pop(key) for key in TrainingSettings.model_fields if key in defaults}
    with _reporting_errors(f"{name} has a hyperparameter that cannot be a setting"):
        hints = get_type_hints(recipe)
        fields: dict[str, Any] = {
            key: (hints.get(key, Any if value is None else type(value)), value) for key, value in defaults.items()
        }
        settings_class = create_model(recipe.__name__, __base__=CustomSettings, **fields)
        settings_class._recipe, settings_class._interface = recipe, interface
        settings_class().record()
    return changed(settings_class(), shared, name)


class CustomTask:
    """Calls a recipe's `model` and `loss`. Building it also exports the model once, so that a fault shows at once."""

    def __init__(
        self, recipe: type[Recipe], interface: Interface, settings: TrainingSettings, data: TrainingData
    ) -> None:
        self._name, self._interface, self._settings = recipe.__name__, interface, settings
        self._encoder = encoder = ItemEncoder.of(interface, data.collection, data.is_taught)
        self._recipe = recipe.__new__(recipe)
        vars(self._recipe).update(settings, input_shape=interface.input_shape, end_states=encoder.end_states)
        with _reporting_errors(f"{self._name}.model failed"):
            recipe.__init__(self._recipe)  # only now, so that it sees the changed hyperparameters
            self.network = self._recipe.model()
        if not isinstance(self.network, nn.Module) or not any(p.requires_grad for p in self.network.parameters()):
            raise InputError(f"{self._name}.model must return a torch.nn.Module with parameters to train")
        self.network.cpu()
        if any(map(nn.parameter.is_lazy, self.network.parameters())):
            with _reporting_errors(f"the model of {self._name} failed"), torch.no_grad():
                self.network.eval()(*map(torch.tensor, next(sample_inputs(interface, encoder.sensor, encoder.library))))
        self.export(self.network, data.collection, {})

    def batches(self, samples: Samples, rng: np.random.Generator, training: bool) -> Iterator[tuple[Array, ...]]:
        """The items of `nprim.Dataset`, stacked."""
        size = self._settings.batch if training else self._settings.validation_batch
        for rows in shuffled_batches(len(samples.clouds), size, rng):
            if not (training and len(rows) == 1 < size):  # batch norm cannot train on a remainder of one sample
                yield tuple(self._encoder.encode(samples, rows))

    def loss(self, *batch: Tensor) -> Tensor:
        self._recipe.end_states = self._recipe.end_states.to(batch[0].device)
        with _reporting_errors(f"{self._name}.loss failed"):
            loss = self._recipe.loss(self.network, dict(zip(self._encoder.keys, batch, strict=True)))
        if not isinstance(loss, Tensor) or loss.numel() != 1:
            raise InputError(f"{self._name}.loss must return a tensor with one element, such as a mean over the batch")
        if torch.is_grad_enabled() and not loss.requires_grad:
            raise InputError(f"{self._name}.loss has no gradient with respect to the model, so nothing can be learned")
        return loss

    def export(self, network: nn.Module, collection: Mapping[str, Any], provenance: dict[str, Any]) -> bytes:
        sensor, library = self._encoder.sensor, self._encoder.library
        return export_custom(network, self._interface, sensor, library, provenance, f"the model of {self._name}")


@contextmanager
def _reporting_errors(what: str) -> Iterator[None]:
    """Turn an exception in a user's code into one line that names its place there."""
    try:
        yield
    except Exception as error:
        ours = (Path(__file__).parent, Path(torch.__file__).parent)
        frames = traceback.extract_tb(error.__traceback__)[1:]  # the first is contextlib's or this function's
        theirs = [frame for frame in frames if not any(map(Path(frame.filename).is_relative_to, ours))]
        place = f" ({Path(theirs[-1].filename).name}, line {theirs[-1].lineno})" if theirs else ""
        raise InputError(f"{what}: {one_line(error)}{place}") from error
