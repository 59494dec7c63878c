"""The .db3 files of ROS 2 bags. They are read row by row, since rosbags' own reader refuses one that is cut."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from nprim_orchestrator.recordings.contents import Content, ReadingLog
from nprim_orchestrator.recordings.ros_messages import RosMessage, decode_messages

START = b"SQLite format 3\0"
_MAX_FAILURES = 5000  # rows in a row that cannot be read: over 20 s of a Mid-360's messages
_NEXT_ROW = "SELECT id, topic_id, data FROM messages WHERE id > ? ORDER BY id LIMIT 1"


def read_sqlite_bag(path: Path, log: ReadingLog) -> Iterator[Content]:
    """Yield the contents of one file of a bag, in the order in which they were written."""
    return decode_messages(_messages(path, log), log)


def _messages(path: Path, log: ReadingLog) -> Iterator[RosMessage]:
    # A recorder that was killed leaves its last messages in a write-ahead log, which `immutable` would ignore.
    mode = "mode=ro" if Path(f"{path}-wal").exists() else "immutable=1"
    damage = f"{path.name} is cut short or damaged; the messages that could not be read were skipped"
    with closing(sqlite3.connect(f"{path.resolve().as_uri()}?{mode}", uri=True)) as database:
        try:
            database.execute("PRAGMA writable_schema = ON")  # with it, SQLite opens a file that lacks its last pages
            topics = {row[0]: row[1:] for row in database.execute("SELECT id, name, type FROM topics")}
        except sqlite3.DatabaseError as error:
            log.note(f"{path.name} is damaged, or is no ROS 2 bag: {error}")
            return
        last, failures = -1, 0
        while failures < _MAX_FAILURES:
            try:
                if not (row := database.execute(_NEXT_ROW, (last,)).fetchone()):
                    return
            except sqlite3.DatabaseError:
                row = None
            if not (row and row[0] > last and row[1] in topics and isinstance(row[2], bytes)):
                log.note(damage)
                last, failures = last + 1, failures + 1
                continue
            last, failures, (name, kind) = row[0], 0, topics[row[1]]
            log.advance(len(row[2]))
            yield RosMessage(str(name), str(kind), False, row[2])
