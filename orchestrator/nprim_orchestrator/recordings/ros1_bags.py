"""ROS 1 bags. They are read from the start, since rosbags' own reader needs the index, which a cut bag lacks."""

from collections.abc import Iterator
from contextlib import suppress
from io import BytesIO
from pathlib import Path
from typing import BinaryIO, cast

from rosbags.rosbag1.reader import Header, ReaderError, RecordType, decompressors, read_bytes, read_uint32

from nprim_models.errors import InputError
from nprim_orchestrator.recordings.contents import Content, ReadingLog
from nprim_orchestrator.recordings.damage import Damaged, RecordFile
from nprim_orchestrator.recordings.ros_messages import RosMessage, decode_messages

START = b"#ROSBAG V2.0\n"
_MAX_RECORD_BYTES = 2**28  # so that a damaged length cannot exhaust memory
_FIELD = rb".\0\0\0(?:op=[\x02\x05]|compression=(?:none|bz2|lz4)|size=.{4}|conn=.{4}|time=.{8})"
_RECORD = rb".\0\0\0(?:" + _FIELD + rb"){3}"  # the header of a chunk or a message, whose fields come in any order
_ERRORS = (Damaged, ReaderError, ValueError, KeyError, OSError, EOFError, RuntimeError)


def read_ros1_bag(path: Path, log: ReadingLog) -> Iterator[Content]:
    """Yield the contents of a bag, in the order in which they were written."""
    return decode_messages(_messages(path, log), log)


def _messages(path: Path, log: ReadingLog) -> Iterator[RosMessage]:
    topics: dict[int, tuple[str, str]] = {}  # the name and the type, by the number of the connection
    with path.open("rb") as raw:
        file, size = RecordFile(raw, path.name, log, _MAX_RECORD_BYTES), path.stat().st_size
        stream = cast(BinaryIO, file)
        file.seek(len(START))
        while (start := file.tell()) < size:
            try:
                header, length = Header.read(stream), read_uint32(stream)
                if header.get_uint8("op") == RecordType.BAGHEADER:
                    if header.get("encryptor"):
                        raise InputError(f"{path} is encrypted; run `rosbag decrypt` on it")
                    if 0 < header.get_uint64("index_pos") < size:
                        topics = _indexed_topics(stream, header)
                    else:
                        log.note(f"{path.name} has no index, so it was cut short or never closed")
                if header.get_uint8("op") != RecordType.CHUNK:
                    yield from _take(header, read_bytes(stream, length), topics)
                elif (compression := header.get_string("compression")) != "none":  # else its records simply follow
                    chunk = BytesIO(content := decompressors[compression](read_bytes(stream, length)))
                    while chunk.tell() < len(content):
                        yield from _take(Header.read(chunk), read_bytes(chunk, read_uint32(chunk)), topics)
            except _ERRORS:
                if not file.skip_damage(start, _RECORD):
                    return


def _indexed_topics(stream: BinaryIO, bag_header: Header) -> dict[int, tuple[str, str]]:
    """Return the topics that the index lists. Their only other record, in the first chunk, may be damaged."""
    place, topics = stream.tell(), dict[int, tuple[str, str]]()
    with suppress(*_ERRORS):
        stream.seek(bag_header.get_uint64("index_pos"))
        for _ in range(bag_header.get_uint32("conn_count")):
            list(_take(Header.read(stream, RecordType.CONNECTION), read_bytes(stream, read_uint32(stream)), topics))
    stream.seek(place)
    return topics


def _take(header: Header, data: bytes, topics: dict[int, tuple[str, str]]) -> Iterator[RosMessage]:
    kind = RecordType(header.get_uint8("op"))
    if kind == RecordType.CONNECTION:
        details = Header.read(BytesIO(len(data).to_bytes(4, "little") + data))
        topics[header.get_uint32("conn")] = header.get_string("topic"), details.get_string("type")
    elif kind == RecordType.MSGDATA and (topic := topics.get(header.get_uint32("conn"))):
        yield RosMessage(*topic, True, data)
