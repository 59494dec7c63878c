"""Which code this is. A version number alone would not tell two checkouts apart."""

import hashlib
from functools import cache
from importlib import import_module
from importlib.metadata import version
from pathlib import Path

_PACKAGES = ("nprim_models", "nprim_flight", "nprim_sim_workers")  # all that decides a flight


@cache
def release() -> str:
    digest = hashlib.sha256()
    for package in _PACKAGES:
        for file in sorted(Path(import_module(package).__path__[0]).rglob("*.py")):
            digest.update(file.read_text(encoding="utf-8").encode())
    return f"{version('neural-primitive')}+{digest.hexdigest()[:10]}"
