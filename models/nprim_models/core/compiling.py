"""Compiling hot loops with Numba. There is no fast-math: results must not depend on the processor."""

import hashlib
import re
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.extending import intrinsic

from nprim_models.errors import NprimError

F = TypeVar("F", bound=Callable[..., Any])


def compiled(function: F) -> F:
    """Cached on disk, for later runs and other workers."""
    try:
        kernel = numba.njit(cache=True, error_model="numpy")(function)
    except RuntimeError as error:  # Numba has tried NUMBA_CACHE_DIR, the source's folder and the user's cache
        raise NprimError(
            "there is nowhere to keep compiled code, as neither the install nor the home folder can be written to; "
            "set HOME or NUMBA_CACHE_DIR to a folder that can"
        ) from error
    # Numba watches only a kernel's own file, so after an upgrade it would run old code from the files that it calls.
    if not numba.config.DISABLE_JIT:
        index = kernel._cache._cache_file
        index._source_stamp = index._source_stamp, _stamp(function.__module__)
    return cast(F, kernel)


def inlined(function: F) -> F:
    """For an innermost loop, where a call would cost more than the work. Only compiled code can call it."""
    return cast(F, numba.njit(inline="always", error_model="numpy")(function))


@intrinsic
def fused(_: Any, a: Any, b: Any, c: Any) -> Any:
    """a * b + c, rounded once."""
    return numba.float64(numba.float64, numba.float64, numba.float64), lambda _, builder, __, values: builder.fma(
        *values
    )


@cache
def _stamp(module: str) -> str:
    """A hash of its source, and of all that it imports from this project."""
    source = Path(str(sys.modules[module].__file__)).read_text(encoding="utf-8")
    imported = [
        name
        for package, names in re.findall(r"^from (nprim_[\w.]+) import (\([^)]*|.*)", source, re.MULTILINE)
        for name in (package, *(f"{package}.{member}" for member in re.findall(r"\w+", names)))
        if name in sys.modules
    ]
    return hashlib.sha256("".join([source, *map(_stamp, imported)]).encode()).hexdigest()
