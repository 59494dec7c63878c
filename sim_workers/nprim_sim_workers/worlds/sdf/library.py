"""The sdformat library, kept off the user's console and out of their home."""

import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from importlib import import_module
from typing import Any

from nprim_models.errors import InputError

_CONSOLE = (1, 2)  # file descriptors, to which sdformat writes past Python


@cache
def sdformat() -> Any:
    """Return the module, or raise `InputError` if it is not installed."""
    try:
        import_module("gz.math")  # first, since sdformat returns its types
        module = import_module("sdformat")
    except ImportError:
        raise InputError(
            "reading SDF needs Gazebo's sdformat, which is not on PyPI; run `make env`, or in a conda environment "
            "`conda install -c conda-forge sdformat-python=16 gz-math-python=9`"
        ) from None
    own_home = os.environ.get("HOME")
    os.environ["HOME"] = os.devnull  # its first message opens a log under HOME, and no later one tries again
    try:
        with silenced(), suppress(module.SDFErrorsException):
            module.Root().load_sdf_string("<sdf/>")
    finally:
        del os.environ["HOME"]
        os.environ.update({} if own_home is None else {"HOME": own_home})
    return module


@contextmanager
def silenced() -> Iterator[None]:
    """Discard all that the process prints. Whatever matters of sdformat's also comes as an exception."""
    sys.stdout.flush()
    sys.stderr.flush()
    with ExitStack() as stack:
        stack.callback(os.close, nowhere := os.open(os.devnull, os.O_WRONLY))
        for descriptor in _CONSOLE:
            stack.callback(os.close, saved := os.dup(descriptor))
            stack.callback(os.dup2, saved, descriptor)
            os.dup2(nowhere, descriptor)
        yield
