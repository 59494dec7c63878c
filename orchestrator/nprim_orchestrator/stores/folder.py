"""Locks output folders, and creates new ones atomically."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from nprim_models.errors import InputError

LOCK = ".lock"


def claim_folder(folder: Path) -> AbstractContextManager[None]:
    return claim(folder / LOCK, folder)


@contextmanager
def claim(lock_file: Path, target: Path) -> Iterator[None]:
    """Create the lock's folder and hold the lock. The system frees it when the process ends, however that happens."""
    lock = FileLock(lock_file)
    try:
        lock_file.parent.mkdir(parents=True, exist_ok=True)
        lock.acquire(blocking=False)
    except Timeout:
        raise InputError(f"another nprim command is writing to {target}") from None
    except FileExistsError:
        raise InputError(f"cannot write to {target}: {lock_file.parent} is a file, not a folder") from None
    except OSError as error:
        raise InputError(f"cannot write to {target}: {error.strerror}") from None
    try:
        yield
    finally:
        lock.release()


def is_read_only(folder: Path) -> bool:
    return not os.access(folder, os.W_OK)


def require_new(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} already exists; choose another --out")
    if folder.resolve() == Path.cwd():
        raise InputError("--out is replaced as a whole, so it cannot be the working folder; name a new one")


@contextmanager
def made_whole(folder: Path) -> Iterator[Path]:
    """Yield a temporary folder to fill, which is then renamed to `folder`. So it appears complete, or not at all."""
    require_new(folder)
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=f".{folder.name}-", dir=folder.parent) as holder:
        (partial := Path(holder, "partial")).mkdir()
        yield partial
        partial.replace(folder)
