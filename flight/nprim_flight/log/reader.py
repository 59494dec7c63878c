"""Reads a flight log from its start, without its index, so that a truncated log can be read too."""

import json
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from foxglove_schemas_protobuf.PointCloud_pb2 import PointCloud
from mcap.exceptions import McapError
from mcap.records import Channel, Footer, Header, Message
from mcap.stream_reader import StreamReader
from zstandard import ZstdError

from nprim_flight.log import topics
from nprim_models.errors import InputError

_MAX_RECORD_BYTES = 64 * 2**20  # so that a damaged length cannot exhaust memory


class FlightLog:
    """A flight log on disk."""

    def __init__(self, path: Path) -> None:
        if not path.is_file():
            raise InputError(f"flight log {path} does not exist")
        self.path = path
        self.is_whole = False  # known once it has been read

    def read(self, *wanted: str) -> Iterator[tuple[str, Any]]:
        """Yield the topic and content of each wanted message in order: a dictionary, or a scan's points as bytes."""
        channels: dict[int, str] = {}
        for record in self._records():
            if isinstance(record, Channel):
                channels[record.id] = record.topic
            elif isinstance(record, Message) and (topic := channels.get(record.channel_id, "")) in wanted:
                is_cloud = topic in (topics.SCAN, topics.DISTANT)
                yield topic, PointCloud.FromString(record.data).data if is_cloud else json.loads(record.data)

    def _records(self) -> Iterator[object]:
        is_ours = False
        with self.path.open("rb") as file:
            try:
                for record in StreamReader(file, validate_crcs=True, record_size_limit=_MAX_RECORD_BYTES).records:
                    if isinstance(record, Header):
                        is_ours = self._is_ours(record)
                    if not is_ours:
                        break
                    self.is_whole = isinstance(record, Footer)
                    yield record
            except (McapError, struct.error, ZstdError, ValueError):
                self.is_whole = False
        if not is_ours:
            raise InputError(f"{self.path} is not a flight log from `nprim fly`")

    def _is_ours(self, header: Header) -> bool:
        name, _, version = header.library.partition(" ")
        if name == topics.PROFILE and version.isdigit() and int(version) > topics.VERSION:
            raise InputError(f"{self.path} has log format {version}; this release reads up to {topics.VERSION}")
        return name == topics.PROFILE
