"""`nprim.Recipe`: the base class with which a user describes a network and its loss."""

from typing import Any

from torch import Tensor, nn

from nprim_models.planners.network_io import InputKind, OutputKind
from nprim_models.training.source_hash import module_sha256


class Recipe:
    """A network and its loss, for `nprim.train` and `nprim train --recipe module:Name`.

    Subclass it, declare the input and the output, and write `model`:

        class Mine(nprim.Recipe):
            input, output = "range_image", "end_state"
            width = 128

            def model(self):
                return MyNetwork(self.width)

    Every further class attribute that holds a number, a string, a bool, a tuple or a list is a hyperparameter, which
    a settings file or an argument of `nprim.train` can change. The trainer's own settings, such as `epochs`,
    `learning_rate`, `batch` and `patience`, can be given defaults in the same way.

    Attributes:
        input: The network's first input: `points` or `range_image`. Its second is the state.
        output: What the network returns: `coefficients` or `end_state`.
        input_shape: The shape of one sample's input. Default: (666, 3) for points, and (16, 24) for a range image.
        end_states: (primitives, 3), set by the trainer: the end state of each primitive that the labels describe.
    """

    input: InputKind
    output: OutputKind
    input_shape: tuple[int, int] | None = None
    end_states: Tensor

    epochs: int = 20
    learning_rate: float = 1e-3
    anneal_share: float = 1.0  # the learning rate falls once, over the whole run
    final_rate_share: float = 0.01
    validation_share: float = 0.1

    _module_sha256: str | None = None

    def __init_subclass__(cls, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        cls._module_sha256 = module_sha256(cls.__module__)  # now, since the file may be edited while this code runs

    def model(self) -> nn.Module:
        """Build the untrained network. It is called as `network(input, state)`, with a batch in the first dimension."""
        raise NotImplementedError("write a `model` method that returns the network")

    def loss(self, model: nn.Module, batch: dict[str, Tensor]) -> Tensor:
        """The mean loss of a batch. By default it is the squared error against the expert's output.

        Args:
            model: The network, in training or evaluation mode as the trainer needs it.
            batch: Items of `nprim.Dataset`, stacked, on the network's device.

        Returns:
            A tensor with one element.
        """
        return nn.functional.mse_loss(model(batch[self.input], batch["state"]).flatten(1), batch[self.output])
