"""The hash of the flight program's source, by which a replay knows whether it runs the code that flew."""

import hashlib
from pathlib import Path

import nprim_flight
import nprim_models


def program_sha256() -> str:
    """Return the SHA-256 of the source of the two packages that run on the aircraft."""
    digest = hashlib.sha256()
    for package in (nprim_flight, nprim_models):
        for file in sorted(Path(package.__path__[0]).rglob("*.py")):
            digest.update(file.read_bytes())
    return digest.hexdigest()
