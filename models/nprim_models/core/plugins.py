"""Users' own code, named as `module:Name`: finding it, and packing it for workers that share no disk.

A module is looked for wherever this program's own `import` looks, and then in a folder: the working folder, or that
of the file that names it. Unless it is installed, it is packed, with whatever it imports at its top from its folder.
"""

import hashlib
import io
import re
import subprocess
import sys
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module, invalidate_caches
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from nprim_models.core import overrides
from nprim_models.errors import InputError

_MAX_BYTES = 256 * 2**20  # of a bundle, which every worker is sent and every results folder keeps
# A program that succeeds if Python finds a module at the given origin without the working folder on its path.
_IS_INSTALLED = """import sys, importlib.util
sys.path = [folder for folder in sys.path if folder]
sys.exit(str(importlib.util.find_spec(sys.argv[1]).origin) != sys.argv[2])"""
# The program's own modules, which are never part of a plugin, even when it is run from their folder.
_OURS = (
    "__main__",
    "nprim",
    "nprim_dashboards",
    "nprim_flight",
    "nprim_models",
    "nprim_orchestrator",
    "nprim_sim_workers",
)
_being_packed: set[str] = set()  # the top-level modules that `pack_plugin` is importing


class Bundle(NamedTuple):
    target: Any  # what the name stands for
    code: bytes  # a zip archive of its modules; of an installed module it holds only the hash


def is_plugin_name(name: str) -> bool:
    return re.fullmatch(r"[\w.]+:\w+", name) is not None


def load_plugin(name: str, folder: Path, kind: str) -> Any:
    """Import `module:Name`. `kind` says what it is meant to be, such as "planner", for the error message."""
    module, _, attribute = name.partition(":")
    invalidate_caches()  # the file may be newer than Python's listing of its folder
    try:
        with overrides.attribute(sys, "path", [*sys.path, str(folder.resolve())]):
            return getattr(import_module(module), attribute)
    except (Exception, SystemExit) as error:
        raise InputError(f"cannot load the {kind} {name}: {type(error).__name__}: {error}") from None


def pack_plugin(name: str, folder: Path, kind: str) -> Bundle:
    """Import `module:Name` afresh, and pack what that took from the folder: modules, and packages with all files."""
    top = name.partition(":")[0].partition(".")[0]
    if top == "__main__":
        raise InputError(f"workers cannot import the {kind} {name} from the running program; move it into a module")
    folder = _folder_of(top, folder)
    with _once_at_a_time(top), _without_modules_from(folder):
        target = load_plugin(name, folder, kind)
        own = sys.modules[name.partition(":")[0]]
        local = _modules_from(folder)
    tops = {folder / module.partition(".")[0] for module in local}
    found = [file for top in tops for file in (top.with_suffix(".py"), *top.rglob("*")) if file.is_file()]
    files = sorted(file for file in found if not _is_hidden(file.relative_to(folder)))
    if sum(file.stat().st_size for file in files) > _MAX_BYTES:
        raise InputError(f"the package of {name} is over {_MAX_BYTES >> 20} MiB; install it on the workers instead")
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as packed:
        if own.__name__ not in local and (installed := getattr(own, "__file__", None)):
            packed.comment = hashlib.sha256(Path(installed).read_bytes()).hexdigest().encode()
        for file in files:
            packed.writestr(zipfile.ZipInfo(file.relative_to(folder).as_posix()), file.read_bytes())
    return Bundle(target, archive.getvalue())


def unpack_plugin(code: bytes, folder: Path) -> None:
    """Write a bundle's files into a folder, from which `load_plugin` can then import it."""
    zipfile.ZipFile(io.BytesIO(code)).extractall(folder)


def forget_plugin(name: str, folder: Path) -> None:
    """Make the next `load_plugin` read the module, and the others in its folder, from their files again."""
    _forget_modules_from(_folder_of(name.partition(":")[0].partition(".")[0], folder))


@contextmanager
def _once_at_a_time(top: str) -> Iterator[None]:
    """A script that names itself as a plugin would otherwise import itself without end."""
    if top in _being_packed:
        raise InputError(f'importing {top} runs it again; put its calls under `if __name__ == "__main__":`')
    _being_packed.add(top)
    try:
        yield
    finally:
        _being_packed.remove(top)


def _folder_of(top: str, default: Path) -> Path:
    """The folder of a top-level module that this program can import and a worker could not, or else the default.

    That is so if it lies beside the running script, or in a folder that the program has added to `sys.path`.
    """
    invalidate_caches()
    try:
        spec = find_spec(top)
    except (ImportError, ValueError):  # `load_plugin` reports the cause
        spec = None
    if spec is None or not (spec.has_location or spec.submodule_search_locations):
        return default.resolve()
    place = next(iter(spec.submodule_search_locations or [str(spec.origin)]))  # a package's folder, or a module's file
    in_new_process = subprocess.run([sys.executable, "-c", _IS_INSTALLED, top, str(spec.origin)], capture_output=True)
    return Path(place).absolute().parent if in_new_process.returncode else default.resolve()


def _is_hidden(path: Path) -> bool:
    return any(part.startswith((".", "__pycache__")) for part in path.parts)


def _modules_from(folder: Path) -> dict[str, ModuleType]:
    """The imported modules whose top-level module or package lies directly in the folder, apart from our own."""
    return {
        name: module
        for name, module in list(sys.modules.items())
        if (top := name.partition(".")[0]) not in _OURS and _lies_in(module, folder / top)
    }


def _lies_in(module: ModuleType, top: Path) -> bool:
    file = vars(module).get("__file__") if isinstance(module, ModuleType) else None
    return isinstance(file, str) and (file == f"{top}.py" or Path(file).is_relative_to(top))


@contextmanager
def _without_modules_from(folder: Path) -> Iterator[None]:
    """So that what is packed does not depend on what the program, or another plugin, has already imported."""
    before = _forget_modules_from(folder)
    try:
        yield
    finally:
        _forget_modules_from(folder)
        sys.modules.update(before)


def _forget_modules_from(folder: Path) -> dict[str, ModuleType]:
    return {name: sys.modules.pop(name) for name in _modules_from(folder)}
