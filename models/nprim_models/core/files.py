"""Paths as users type them, and writing so that a reader, a crash or a full disk leaves all of it or none."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

PARTIAL_PATTERN = ".*.partial"


def typed_path(text: str, folder: Path) -> Path:
    return folder / os.path.expanduser(text)  # noqa: PTH111  Path's own raises for a mistyped ~name.


@contextmanager
def written_whole(path: Path) -> Iterator[IO[bytes]]:
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")  # a worker that was given up on may still be writing
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        with suppress(OSError):  # it is gone, or could never be made
            partial.unlink()


def write_whole(path: Path, content: bytes) -> None:
    with written_whole(path) as file:
        file.write(content)


def append_whole(path: Path, content: bytes) -> None:
    size = path.stat().st_size if path.exists() else 0
    try:
        with path.open("ab") as file:
            file.write(content)
    except OSError as error:
        os.truncate(path, size)
        raise OSError(error.errno, error.strerror, str(path)) from None
