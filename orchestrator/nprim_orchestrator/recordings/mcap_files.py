"""MCAP files, from `nprim record` or from ROS. They are read from the start, so they need no index."""

import struct
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import IO, cast

from mcap.exceptions import McapError
from mcap.reader import SeekingReader
from mcap.records import Channel, Chunk, DataEnd, Footer, Header, McapRecord, Message, Metadata, Schema
from mcap.stream_reader import StreamReader, breakup_chunk
from zstandard import ZstdError

from nprim_flight.log import recording, topics
from nprim_flight.log.recording import INSTALLATION, Installation
from nprim_models.errors import InputError
from nprim_orchestrator.recordings.contents import Content, ReadingLog
from nprim_orchestrator.recordings.damage import Damaged, RecordFile
from nprim_orchestrator.recordings.datagrams import decode_datagrams
from nprim_orchestrator.recordings.ros_messages import RosMessage, decode_messages

START = b"\x89MCAP0\r\n"
_MAX_RECORD_BYTES = 2**28  # so that a damaged length cannot exhaust memory
_CHUNK = rb"\x06.{4}\0{4}.{20}\0{4}.{4}(?:\x04\0\0\0zstd|\x03\0\0\0lz4|\0{4}).{4}\0{4}"  # up to its data
_ERRORS = (Damaged, McapError, struct.error, ZstdError, ValueError, OverflowError, MemoryError, RuntimeError)


def read_mcap(path: Path, log: ReadingLog) -> Iterator[Content]:
    """Yield the contents of one of our recordings, or of a ROS bag."""
    with path.open("rb") as raw:
        records = _records(RecordFile(raw, path.name, log, _MAX_RECORD_BYTES))
        header = next(records, None)
        name, _, version = (header.library if isinstance(header, Header) else "").partition(" ")
        if name == topics.PROFILE:
            raise InputError(f"{path} is a flight log, which has no raw points and no IMU; use `nprim record`")
        if name != recording.PROFILE:
            yield from decode_messages(_ros_messages(chain(_indexed_topics(path), records)), log)
        elif version.isdigit() and int(version) > recording.VERSION:
            raise InputError(f"{path} has recording format {version}; this release reads up to {recording.VERSION}")
        else:
            yield from decode_datagrams(_datagrams(records, log), log)


def _datagrams(records: Iterator[McapRecord], log: ReadingLog) -> Iterator[tuple[str, bytes]]:
    for record in records:
        if isinstance(record, Message):
            yield recording.TOPIC, record.data
        elif isinstance(record, Metadata) and record.name == INSTALLATION:
            try:
                log.installation = Installation.model_validate_json(record.metadata.get(INSTALLATION, ""))
            except ValueError:
                log.note("the calibration in the recording is damaged, and was not used")


def _indexed_topics(path: Path) -> Iterator[McapRecord]:
    """Yield the schemas and channels of the summary, if there is one. Their only other copy may be damaged."""
    with path.open("rb") as file, suppress(*_ERRORS, OSError):
        if summary := SeekingReader(file, record_size_limit=_MAX_RECORD_BYTES).get_summary():
            yield from (*summary.schemas.values(), *summary.channels.values())


def _ros_messages(records: Iterator[McapRecord]) -> Iterator[RosMessage]:
    kinds: dict[int, str] = {}
    channels: dict[int, Channel] = {}
    for record in records:
        if isinstance(record, Schema):
            kinds[record.id] = record.name
        elif isinstance(record, Channel) and record.message_encoding in ("cdr", "ros1"):
            channels[record.id] = record
        elif isinstance(record, Message) and (channel := channels.get(record.channel_id)):
            is_ros1 = channel.message_encoding == "ros1"
            yield RosMessage(channel.topic, kinds.get(channel.schema_id, ""), is_ros1, record.data)


def _records(file: RecordFile) -> Iterator[McapRecord]:
    file.seek(start := len(START))
    while True:
        try:
            stream = cast(IO[bytes], file)
            for record in StreamReader(stream, skip_magic=True, emit_chunks=True).records:
                if isinstance(record, DataEnd | Footer):
                    return
                yield from breakup_chunk(record, validate_crc=True) if isinstance(record, Chunk) else [record]
                start = file.tell()
        except _ERRORS:
            if not file.skip_damage(start, _CHUNK):
                return
            start = file.tell()
