"""Brings a folder back from a cluster's head, where a submitted job left it."""

from pathlib import Path
from typing import Any

import ray
from filelock import FileLock, Timeout

from nprim_models.errors import InputError
from nprim_orchestrator.stores.folder import LOCK, made_whole

_PIECE_BYTES = 16 * 2**20  # of a file in one message, so that neither side holds a whole one
_ON_HEAD = {"num_cpus": 0, "resources": {"node:__internal_head__": 0.001}}  # Ray's resource that only the head has


class _Reader:
    def open(self, folder: str) -> dict[str, int] | str:
        """Each file's size, or why it cannot be read. It holds the folder's lock, so that nothing changes meanwhile."""
        self._folder = Path(folder)
        if not (self._folder / LOCK).exists():
            return f"the head has no folder {folder} from nprim"
        self._lock = FileLock(self._folder / LOCK)
        try:
            self._lock.acquire(blocking=False)
        except Timeout:
            return f"a command is still writing to {folder}"
        files = [path for path in self._folder.rglob("*") if path.is_file() and not path.name.startswith(".")]
        return {str(path.relative_to(folder)): path.stat().st_size for path in files}

    def read(self, name: str, offset: int) -> bytes:
        with (self._folder / name).open("rb") as file:
            file.seek(offset)
            return file.read(_PIECE_BYTES)


def download(remote: str, out: Path) -> int:
    """Copy the folder `remote` on the head to `out`, and return the number of files."""
    reader: Any = ray.remote(_Reader).options(**_ON_HEAD).remote()
    if isinstance(sizes := ray.get(reader.open.remote(remote)), str):
        raise InputError(sizes)
    with made_whole(out) as copy:
        for name, size in sizes.items():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            with (copy / name).open("wb") as file:
                for offset in range(0, size, _PIECE_BYTES):
                    file.write(ray.get(reader.read.remote(name, offset)))
    return len(sizes)
