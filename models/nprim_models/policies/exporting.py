"""Turns any PyTorch module with a declared input and output into a policy file."""

import copy
import warnings
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from nprim_models.core.geometry import Array
from nprim_models.errors import InputError, shortened
from nprim_models.planners.network_inputs import network_state
from nprim_models.planners.network_io import encode_cloud
from nprim_models.policies.metadata import Interface, PolicyMetadata
from nprim_models.policies.policy import MAX_BYTES, Policy, export
from nprim_models.policies.registry import CUSTOM
from nprim_models.policies.virtual_sensor import mounts_for
from nprim_models.primitives.library import Library
from nprim_models.scan import Sensor

_OUTPUT_SHAPES = {"coefficients": ((1, 9), (1, 3, 3)), "end_state": ((1, 3), (1, 9), (1, 3, 3))}  # for one sample
_TRUNK_COUNTS = (3, 0, 1, 2, 5, 8, 12, 20)  # in the scenes that an export is tested on; the first is the self-test's
_TOLERANCE = 1e-3  # relative and absolute, as in the self-test
_MAX_CAUSE = 200  # characters of an exception that a one-line message repeats


class _Exported(nn.Module):
    """Holds a user's network, so that the file's own attributes cannot clash with the network's."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, points: Tensor, state: Tensor) -> Tensor:
        return self.network(points, state).detach()


def export_custom(
    network: nn.Module,
    interface: Interface,
    sensor: Sensor,
    library: Library,
    provenance: Mapping[str, Any],
    name: str,
) -> bytes:
    """The content of a policy file that computes what the network does in evaluation mode.

    The network is scripted, or traced if it cannot be scripted. It is not altered. `name` is for error messages.

    Raises:
        InputError: It does not fit the interface, its output is random, or TorchScript cannot reproduce it.
    """
    metadata = PolicyMetadata(
        recipe=CUSTOM,
        points=interface.input_shape[0] if interface.input == "points" else None,
        sensor=sensor,
        mounts=mounts_for(sensor),
        library=library,
        interface=interface,
        provenance=dict(provenance),
    )
    inputs = list(sample_inputs(interface, sensor, library))
    with torch.random.fork_rng(devices=[]), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the tracer warns of what the comparison below finds out
        try:
            network = _with_valid_class_names(cpu_copy(network)).float().eval()
        except Exception as error:
            raise InputError(f"{name} cannot be copied for export: {one_line(error)}") from error
        outputs = [_checked_output(network, interface, *pair, name) for pair in inputs]
        if not np.array_equal(outputs[0], _checked_output(network, interface, *inputs[0], name)):
            advice = "make it deterministic in evaluation mode, with no sampling and no memory between calls"
            raise InputError(f"{name} gives two different outputs for the same input; {advice}")
        example = tuple(torch.tensor(part) for part in inputs[0])
        converters: dict[str, Callable[[nn.Module], Any]] = {
            "scripted": torch.jit.script,
            "traced": lambda module: torch.jit.trace(module, example, check_trace=False),
        }
        problems = []
        for way, convert in converters.items():
            try:
                content = export(_Exported(convert(cpu_copy(network))), metadata, *inputs[0])
                _require_same_outputs(Policy(content, "it"), inputs, outputs)
            except Exception as error:
                problems.append(f"{way}, {one_line(error)}")
                continue
            if len(content) > MAX_BYTES:
                raise InputError(f"{name} is over {MAX_BYTES >> 20} MiB, too large for a policy")
            return content
    raise InputError(f"{name} cannot be exported as TorchScript: {'; '.join(problems)}")


def sample_inputs(interface: Interface, sensor: Sensor, library: Library) -> Iterator[tuple[Array, Array]]:
    """Seeded inputs, each a batch of one: trunks ahead of the aircraft, at speeds from half the cruise speed up."""
    rng = np.random.default_rng(0)
    speeds_mps = np.linspace(0.5, 1.0, len(_TRUNK_COUNTS)) * library.cruise_mps
    speeds_mps[1] = 0.0  # and at rest, as every flight starts
    for count, speed_mps in zip(_TRUNK_COUNTS, speeds_mps, strict=True):
        trunks = rng.uniform((1, -2, 0), (5, 2, 0), (count, 1, 3))
        cloud = (trunks + rng.normal(0, (0.1, 0.1, 1.0), (count, 60, 3))).reshape(-1, 3)
        encoded = encode_cloud(cloud, interface.input, interface.input_shape, sensor, library, rng)
        state = network_state(np.array([speed_mps]), rng.normal(0, 1.5, 3), rng.normal((1, 0, 0), 0.5))
        yield encoded[None], state[None]


def cpu_copy(network: nn.Module) -> nn.Module:
    """A deep copy on the CPU. Tensors that a forward pass left on a layer, as weight norm does, are detached."""
    attributes = (value for layer in network.modules() for value in vars(layer).values())
    detached = {id(value): value.detach().cpu() for value in attributes if torch.is_tensor(value) and not value.is_leaf}
    return copy.deepcopy(network, detached).cpu()


def one_line(error: BaseException) -> str:
    """An exception's type and cause. TorchScript's interpreter puts the cause on the last line of its own traceback."""
    lines = [line.strip() for line in str(error).splitlines() if line.strip()] or [""]
    cause = lines[-1] if "TorchScript interpreter" in lines[0] else lines[0]
    return shortened(cause if isinstance(error, InputError) else f"{type(error).__name__}: {cause}", _MAX_CAUSE)


def _with_valid_class_names(network: nn.Module) -> nn.Module:
    """TorchScript stores each class under its module's name, and cannot load a name such as `my-net` again."""
    for layer in network.modules():
        if not all(part.isidentifier() for part in type(layer).__module__.split(".")):
            layer.__class__ = type(type(layer).__name__, (type(layer),), {"__module__": "custom"})
    return network


def _checked_output(network: nn.Module, interface: Interface, first: Array, state: Array, name: str) -> Array:
    try:
        with torch.no_grad():
            output = network(torch.tensor(first), torch.tensor(state))
    except Exception as error:
        given = f"{interface.input} of shape {first.shape} and a state of shape {state.shape}"
        raise InputError(f"{name} fails on {given}: {one_line(error)}") from error
    shapes = _OUTPUT_SHAPES[interface.output]
    wanted = f"{interface.output} must be one float tensor of shape {' or '.join(map(str, shapes))}"
    if not isinstance(output, Tensor):
        raise InputError(f"{name} returns a {type(output).__name__}; {wanted}")
    if tuple(output.shape) not in shapes or output.dtype not in (torch.float32, torch.float64):
        raise InputError(f"{name} returns {output.dtype} of shape {tuple(output.shape)} for a batch of 1; {wanted}")
    if not output.isfinite().all():
        raise InputError(f"{name} returns values that are not finite for an ordinary input")
    return output.detach().numpy().copy()


def _require_same_outputs(policy: Policy, inputs: list[tuple[Array, Array]], outputs: list[Array]) -> None:
    for (first, state), expected in zip(inputs, outputs, strict=True):
        if not np.allclose(policy.infer(first.copy(), state.copy()), expected, _TOLERANCE, _TOLERANCE):
            raise InputError("it gives other outputs, as when a branch or NumPy code depends on the input")
