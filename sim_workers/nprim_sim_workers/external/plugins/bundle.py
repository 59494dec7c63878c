"""Finding `module:Class`, and packing its code to travel to workers that share no disk."""

import hashlib
import io
import sys
import zipfile
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import patch

from nprim_models.errors import InputError
from nprim_models.scan import Sensor

_MOST_BYTES = 256 * 2**20


class Bundle(NamedTuple):
    code: bytes  # a zip archive
    sensor: Sensor


def find_class(name: str) -> Any:
    module, _, attribute = name.partition(":")
    return getattr(import_module(module), attribute)


def pack(name: str, folder: Path) -> Bundle:
    """What it imports from this folder travels: single modules, and packages with all their files."""
    folder, known = folder.resolve(), set(sys.modules)
    try:
        with patch.object(sys, "path", [*sys.path, str(folder)]):
            planner = find_class(name)
    except (Exception, SystemExit) as error:
        raise InputError(f"cannot load the planner {name}: {type(error).__name__}: {error}") from None
    sensor = getattr(planner, "sensor", Sensor())
    if not (callable(planner) and callable(getattr(planner, "plan", None)) and isinstance(sensor, Sensor)):
        raise InputError(f"{name} must be a class with a method `plan`, and a `Sensor` as `sensor` if it has one")

    files: set[Path] = set()
    for module in set(sys.modules) - known:
        top = folder / module.partition(".")[0]
        if folder in Path(getattr(sys.modules[module], "__file__", None) or "/").parents:
            found = [file for file in (top.with_suffix(".py"), *top.rglob("*")) if file.is_file()]
            files |= {
                file
                for file in found
                if not any(part.startswith((".", "__pycache__")) for part in file.relative_to(folder).parts)
            }
            if found:  # so that another planner that uses it packs it too
                del sys.modules[module]
    if sum(file.stat().st_size for file in files) > _MOST_BYTES:
        raise InputError(f"the package of {name} is over {_MOST_BYTES >> 20} MiB; install it on the workers instead")
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as target:
        if own := getattr(sys.modules.get(name.partition(":")[0]), "__file__", None):  # it is installed, so it stays
            target.comment = hashlib.sha256(Path(own).read_bytes()).hexdigest().encode()
        for file in sorted(files):
            target.writestr(zipfile.ZipInfo(file.relative_to(folder).as_posix()), file.read_bytes())
    return Bundle(archive.getvalue(), sensor)
