"""Paths as users type them, and atomic writes: a reader, a crash or a full disk sees all of one or none of it."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

PARTIAL_PATTERN = ".*.partial"  # matches the temporary files that a killed writer leaves


def typed_path(text: str, folder: Path) -> Path:
    """Return a path that a user wrote, with `~` expanded and a relative one starting at `folder`."""
    return folder / os.path.expanduser(text)  # noqa: PTH111  Path's own raises for a mistyped ~name.


@contextmanager
def written_whole(path: Path) -> Iterator[IO[bytes]]:
    """Yield a file to write, which atomically replaces `path` when the block ends without an error."""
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
    """Replace a file atomically."""
    with written_whole(path) as file:
        file.write(content)


def append_whole(path: Path, content: bytes) -> None:
    """Append to a file, and cut it back to its old size if that fails."""
    size = path.stat().st_size if path.exists() else 0
    try:
        with path.open("ab") as file:
            file.write(content)
    except OSError as error:
        os.truncate(path, size)
        raise OSError(error.errno, error.strerror, str(path)) from None
