"""Fast paths: code that computes the same as a policy's TorchScript, in less time.

A policy's metadata chooses the fast path. A user may have wrapped or edited the network and kept its metadata, so the
fast path is used only if the module has the expected classes and both give the same outputs on a set of test inputs.
"""

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any, Protocol

import numpy as np

from nprim_models.core.geometry import Array
from nprim_models.policies.torchscript import run_module

_RELATIVE_TOLERANCE = 1e-3  # single-precision sums in another order differ by less
_ABSOLUTE_TOLERANCE = 1e-4  # likewise, for outputs near zero


class FastPath(Protocol):
    """A faster equivalent of one class of network."""

    def __init__(self, module: Any) -> None:
        """Take the weights and constants of a TorchScript module. Raise ValueError if it is of another design."""

    def __call__(self, points: Array, state: Array) -> Array:
        """What the module's `forward` gives."""

    def test_inputs(self, rng: np.random.Generator) -> Iterator[tuple[Array, ...]]:
        """Inputs that cover what a flight asks of the network."""


def verified(fast_path_class: type[FastPath], module: Any, examples: Iterable[tuple[Array, Array]]) -> FastPath | None:
    """The fast path for a module, or None if it cannot be built or does not give the module's own outputs."""
    import torch

    if not all(parameter.isfinite().all() for parameter in module.parameters()):
        return None  # compiled code would drop a NaN that torch passes on
    try:
        fast_path = fast_path_class(module)
        with torch.jit.optimized_execution(False):  # optimising the graph takes longer than all of these calls
            for inputs in chain(examples, fast_path.test_inputs(np.random.default_rng(0))):
                fast, plain = fast_path(*inputs), run_module(module, *inputs)
                if fast.shape != plain.shape or not np.allclose(fast, plain, _RELATIVE_TOLERANCE, _ABSOLUTE_TOLERANCE):
                    return None
    except (AssertionError, AttributeError, RuntimeError, TypeError, ValueError, torch.jit.Error):
        return None
    return fast_path


def require_class(module: Any, name: str) -> None:
    """Raise ValueError unless a TorchScript module was made from a class of this name, not a wrapper or subclass."""
    if module.original_name != name:
        raise ValueError(f"{module.original_name} is not {name}")
