"""Compiles hot loops with Numba. There is no fast-math, so that results do not depend on the processor."""

import hashlib
import re
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import caching
from numba.extending import intrinsic

from nprim_models.core import overrides
from nprim_models.errors import NprimError

F = TypeVar("F", bound=Callable[..., Any])


class _WatchesImports:
    """Makes a cache locator's stamp cover the modules that a kernel imports.

    Numba checks only a kernel's own file, yet compiles into it the kernels that it calls. After an upgrade it would
    load the old code of those that are in other files.
    """

    def __init__(self, function: Any, file: str) -> None:
        super().__init__(function, file)  # type: ignore[call-arg]
        self._module_name = function.__module__

    def get_source_stamp(self) -> str:
        return _source_hash(self._module_name)


class GivenFolderLocator(_WatchesImports, caching.UserProvidedCacheLocator):
    """Keeps compiled code in NUMBA_CACHE_DIR, if that is set."""


class BesideSourceLocator(_WatchesImports, caching.InTreeCacheLocator):
    """Keeps compiled code beside its source, if that folder can be written to."""


class HomeFolderLocator(_WatchesImports, caching.UserWideCacheLocator):
    """Keeps compiled code in the user's cache folder."""


# As NUMBA_CACHE_LOCATOR_CLASSES takes them, in Numba's own order.
_LOCATORS = ",".join(
    f"{__name__}.{one.__name__}" for one in (GivenFolderLocator, BesideSourceLocator, HomeFolderLocator)
)


def compiled(function: F) -> F:
    """Compile a function on its first call, and cache it on disk for later runs and other workers."""
    return _cached(function, True)


def borrowing(function: F) -> F:
    """As `compiled`, for a function that makes and returns no array. It counts no references to those it is given.

    In a short function that takes a tuple of arrays, the counting costs more than the work.
    """
    return _cached(function, False)


def _cached(function: F, counts_references: bool) -> F:
    options = {"error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": counts_references}
    try:
        with overrides.attribute(numba.config, "CACHE_LOCATOR_CLASSES", _LOCATORS):  # a user's own kernels keep theirs
            return cast(F, numba.njit(cache=True, **options)(function))
    except RuntimeError as error:
        raise NprimError(
            "there is nowhere to keep compiled code, as neither the install nor the home folder can be written to; "
            "set HOME or NUMBA_CACHE_DIR to a folder that can"
        ) from error


def inlined(function: F) -> F:
    """Compile a function into its callers, for an innermost loop where a call would cost more than the work."""
    return cast(F, numba.njit(inline="always", error_model="numpy")(function))


def _fused_multiply_add(kind: Any) -> Any:
    return kind(kind, kind, kind), lambda _context, builder, _signature, values: builder.fma(*values)


@intrinsic
def fused(_: Any, a: Any, b: Any, c: Any) -> Any:
    """Return a * b + c in double precision, rounded once."""
    return _fused_multiply_add(numba.float64)


@intrinsic
def fused_single(_: Any, a: Any, b: Any, c: Any) -> Any:
    """Return a * b + c in single precision, rounded once."""
    return _fused_multiply_add(numba.float32)


@cache
def _source_hash(module: str) -> str:
    """Return a hash of a module's source, and of all that it imports from this project."""
    source = Path(str(sys.modules[module].__file__)).read_text(encoding="utf-8")
    imported = [
        name
        for package, names in re.findall(r"^from (nprim_[\w.]+) import (\([^)]*|.*)", source, re.MULTILINE)
        for name in (package, *(f"{package}.{member}" for member in re.findall(r"\w+", names)))
        if name in sys.modules
    ]
    return hashlib.sha256("".join([source, *map(_source_hash, imported)]).encode()).hexdigest()
