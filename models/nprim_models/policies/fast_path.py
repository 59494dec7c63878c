"""Which compiled network, if any, computes what a policy file does."""

import io
import re
import zipfile
from collections.abc import Callable
from functools import cache
from typing import Any

from nprim_models.core.geometry import Array
from nprim_models.policies.clearance_field.inference import ClearanceFieldInference
from nprim_models.policies.npe2enet.inference import Npe2eNetInference
from nprim_models.policies.shipped import SHIPPED_POLICIES

_NETWORKS: dict[str, Any] = {"neural-primitive": ClearanceFieldInference, "npe2enet": Npe2eNetInference}


def compiled_network(recipe: str, content: bytes, module: Any) -> Callable[[Array, Array], Array] | None:
    """Only for a file that differs from the shipped one in nothing but its numbers: tests hold those two together."""
    if recipe not in _NETWORKS or _program(content) != _shipped_program(recipe):
        return None
    if not all(parameter.isfinite().all() for parameter in module.parameters()):
        return None
    network = _NETWORKS[recipe](module)
    return network if network.layers.can_tile else None


@cache
def _shipped_program(recipe: str) -> frozenset[bytes]:
    return _program(SHIPPED_POLICIES[recipe].read_bytes())


def _program(content: bytes) -> frozenset[bytes]:
    """Its TorchScript source, without the layers' widths or the serial numbers of torch's classes."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        sources = [archive.read(name) for name in archive.namelist() if name.endswith(".py")]
    return frozenset(
        re.sub(rb"___torch_mangle_\d+\.|\w+_features : Final\[int\] = \d+", b"", source) for source in sources
    )
