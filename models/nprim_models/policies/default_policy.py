"""The shipped default policy, read without torch, whose import would be a third of a simulated flight's start.

It flies on its fast path alone. A test verifies that path against this very file, so a simulation need not. The
aircraft does verify it, on its own processor.
"""

import io
import pickle
import zipfile
from collections.abc import Iterator
from functools import cache, cached_property
from typing import Any

import numpy as np

from nprim_models.core.geometry import Array
from nprim_models.policies.fast_path import FastPath
from nprim_models.policies.policy import Policy
from nprim_models.policies.ranker.inference import RankerInference
from nprim_models.policies.shipped import SHIPPED_POLICIES


def policy_for_simulation(content: bytes, name: str) -> Policy:
    """Load a policy file. `name` is what error messages call it."""
    return (_DefaultPolicy if content == _default_content() else Policy)(content, name)


@cache
def _default_content() -> bytes:
    return SHIPPED_POLICIES["neural-primitive"].read_bytes()


class _DefaultPolicy(Policy):
    @cached_property
    def _attributes(self) -> Any:
        return _Unpickler(zipfile.ZipFile(io.BytesIO(self._content))).load()

    @cached_property
    def _fast_path(self) -> FastPath:
        return RankerInference(self._attributes)


class _StoredModule:
    """A TorchScript module's attributes, with as much of its interface as a fast path is built from."""

    original_name: str

    def children(self) -> Iterator["_StoredModule"]:
        return (value for value in vars(self).values() if isinstance(value, _StoredModule))

    def parameters(self) -> Iterator[Array]:
        return (value for child in self.children() for value in vars(child).values() if isinstance(value, np.ndarray))


class _Unpickler(pickle.Unpickler):
    """Reads the attributes in a TorchScript archive, with tensors as arrays."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        super().__init__(archive.open("archive/data.pkl"))
        self._archive = archive

    def find_class(self, module: str, name: str) -> Any:
        if module.startswith("__torch__"):
            return type(name, (_StoredModule,), {"original_name": name})
        if name == "_rebuild_tensor_v2":
            return lambda values, offset, shape, *_: values[offset : offset + int(np.prod(shape))].reshape(shape)
        return lambda value=None, *_: value  # the others only tag a value with its type

    def persistent_load(self, storage: Any) -> Array:
        return np.frombuffer(self._archive.read(f"archive/data/{storage[2]}"), "<f4")
