"""The file that `nprim record` writes: a Mid-360's datagrams as they came, in MCAP."""

import os
from collections.abc import Iterable
from typing import IO

from mcap.writer import IndexType, Writer

from nprim_models.core.geometry import Vector
from nprim_models.core.settings import Settings

VERSION = 1
PROFILE = "nprim-recording"  # names the writer in the file's header
TOPIC = "/livox/packets"
ENCODING = "livox-mid360"  # of a message, which is one UDP payload
INSTALLATION = "installation"  # the name of the metadata record, and of its one key


class Installation(Settings):
    """What the aircraft's file said of its lidar. A map needs neither, but is better with them."""

    accelerometer_bias_mps2: Vector | None = None
    ahead_L: Vector = (1.0, 0.0, 0.0)  # the aircraft's nose, in the lidar's frame


class RecordingWriter:
    """Writes datagrams to an open file."""

    def __init__(self, file: IO[bytes], installation: Installation) -> None:
        self._file, self._writer = file, Writer(file, index_types=IndexType.CHUNK | IndexType.METADATA)
        self._writer.start(library=f"{PROFILE} {VERSION}")
        self._writer.add_metadata(INSTALLATION, {INSTALLATION: installation.model_dump_json()})
        self._channel = self._writer.register_channel(TOPIC, ENCODING, schema_id=0)

    def write(self, date_s: float, datagrams: Iterable[bytes]) -> None:
        """Add the datagrams that had arrived at this Unix time."""
        date_ns = round(date_s * 1e9)
        for datagram in datagrams:
            self._writer.add_message(self._channel, date_ns, datagram, date_ns)

    def sync(self) -> None:
        """Make all that has been written survive a power cut."""
        self._writer.flush()
        os.fsync(self._file.fileno())

    def finish(self) -> None:
        """Write the file's index and footer."""
        self._writer.finish()
        self._file.flush()
        os.fsync(self._file.fileno())
