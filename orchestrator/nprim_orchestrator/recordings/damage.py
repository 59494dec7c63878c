"""A file that may be cut short or damaged, and the way on to its next whole record."""

import mmap
import re
from typing import IO

from nprim_orchestrator.recordings.contents import ReadingLog

_SHOWN_EVERY_BYTES = 2**20  # so that the progress bar is not called for every field


class Damaged(Exception):
    """These bytes are not what the format says that they must be."""


class RecordFile:
    """A binary file for a library to read. A length that cannot be right raises `Damaged`, and exhausts no memory.

    Attributes:
        max_bytes: The most that one record may have.
    """

    def __init__(self, file: IO[bytes], name: str, log: ReadingLog, max_bytes: int) -> None:
        self.name, self.max_bytes, self.seek, self.tell = name, max_bytes, file.seek, file.tell
        self._file, self._log, self._unshown = file, log, 0

    def read(self, size: int) -> bytes:
        """Return this many bytes, or none at the end of the file."""
        if not 0 <= size <= self.max_bytes or 0 < len(data := self._file.read(size)) < size:
            raise Damaged
        self._unshown += size
        if self._unshown > _SHOWN_EVERY_BYTES:
            self._log.advance(self._unshown)
            self._unshown = 0
        return data

    def skip_damage(self, start: int, pattern: bytes, before: int = 0) -> bool:
        """Note the damage, and go to the next record. Returns whether there is one.

        Args:
            start: Where the record starts that could not be read.
            pattern: A regular expression for a part of a record.
            before: The number of a record's bytes before that part.
        """
        with mmap.mmap(self._file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            matches = re.compile(pattern, re.DOTALL).finditer(content, start + before + 1)
            found = next((match.start() for match in matches), None)
            del matches  # it holds the mapping open
        if found is None:
            self._log.note(f"{self.name} is cut short, or damaged at its end: it was read up to byte {start:,}")
            return False
        self.note_damage()
        self.seek(found - before)
        return True

    def note_damage(self) -> None:
        self._log.note(f"{self.name} is damaged in places, which were skipped")
