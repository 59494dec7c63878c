"""The policy format: one TorchScript file that carries its own metadata and a self-test."""

import hashlib
import json
from collections.abc import Callable
from functools import cached_property, partial
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

import numpy as np

from nprim_models.core.geometry import Array
from nprim_models.core.settings import parse
from nprim_models.errors import InputError
from nprim_models.planners.protocol import Briefing, Planner
from nprim_models.policies.fast_path import FastPath, verified
from nprim_models.policies.metadata import VERSION, Example, PolicyMetadata
from nprim_models.policies.torchscript import load_module, run_module, save_module
from nprim_models.scan import Sensor

if TYPE_CHECKING:
    import torch

MAX_BYTES = 256 * 2**20  # of a policy file, which every worker is sent and every results folder keeps
_SELF_TEST_TOLERANCE = 1e-3  # relative and absolute: above the rounding differences between processors


def export(network: "torch.nn.Module", metadata: PolicyMetadata, points: Array, state: Array) -> bytes:
    """The content of a policy file.

    The metadata becomes the network's `settings` attribute, and the input with its output its `example`, both as JSON.
    """
    import torch

    output = run_module(network.eval(), points.copy(), state.copy())
    example = Example(points=points.tolist(), state=state.tolist(), output=output.tolist())
    network.example = example.model_dump_json()  # type: ignore[assignment]
    network.settings = metadata.to_json()  # type: ignore[assignment]
    return save_module(torch.jit.script(network))


def read_policy_file(path: Path) -> bytes:
    """The content of a file that may be a policy."""
    if not path.is_file():
        raise InputError(f"policy file {path} does not exist")
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is over {MAX_BYTES >> 20} MiB, too large for a policy")
    return path.read_bytes()


class Policy:
    """A loaded policy file.

    Args:
        content: The file's bytes.
        name: What error messages call it.
    """

    def __init__(self, content: bytes, name: str) -> None:
        self.sha256 = hashlib.sha256(content).hexdigest()
        self._content, self._name = content, name
        attributes = self._attributes
        try:
            settings = dict(json.loads(attributes.settings))
        except (AttributeError, TypeError, ValueError):
            advice = "declare its input and output with `nprim.export_policy`"
            raise InputError(f"{name} is TorchScript, but has no `settings` of a policy; {advice}") from None
        if settings.get("version", VERSION) > VERSION:
            raise InputError(f"{name} has policy format {settings['version']}; this release reads up to {VERSION}")
        self.metadata = parse(PolicyMetadata, settings, name)

    def planner(
        self, briefing: Briefing, sensor: Sensor, rng: np.random.Generator, input_noise: float = 0.0
    ) -> Planner:
        """The planner that flies this policy for one flight, with neither a speed limit nor a guard around it."""
        _ = self._infer  # verifying a fast path takes tens of milliseconds, too long for the first planning cycle
        return resolve_name(self.metadata.kind.planner)(briefing, self, sensor, rng, input_noise)

    @property
    def has_fast_path(self) -> bool:
        """Whether `infer` runs a fast path in place of the file's TorchScript."""
        return self._fast_path is not None

    def passes_self_test(self) -> bool:
        """Whether this machine computes the output that the file's example had when it was exported."""
        import torch

        if self._example is None:
            return False
        points, state, expected = self._example
        try:
            output = self.infer(points.copy(), state.copy())
        except (RuntimeError, torch.jit.Error):
            return False
        tolerance = _SELF_TEST_TOLERANCE
        return output.shape == expected.shape and np.allclose(output, expected, tolerance, tolerance)

    def infer(self, *inputs: Array) -> Array:
        """What `forward` gives, by the quickest way."""
        return self._infer(*inputs)

    def forward(self, *inputs: Array) -> Array:
        """Run the file's own TorchScript."""
        return run_module(self._module, *inputs)

    @cached_property
    def _module(self) -> Any:
        return load_module(self._content, self._name)

    @cached_property
    def _attributes(self) -> Any:
        return self._module

    @cached_property
    def _example(self) -> tuple[Array, Array, Array] | None:
        try:
            example = Example.model_validate_json(self._attributes.example)
        except (AttributeError, ValueError):
            return None
        return np.array(example.points, np.float32), np.array(example.state, np.float32), np.array(example.output)

    @cached_property
    def _fast_path(self) -> FastPath | None:
        name, examples = self.metadata.kind.fast_path, [self._example[:2]] if self._example else []
        return verified(resolve_name(name), self._module, examples) if name else None

    @cached_property
    def _infer(self) -> Callable[..., Array]:
        if self._fast_path:
            return self._fast_path
        import torch

        return partial(run_module, torch.jit.freeze(self._module))
