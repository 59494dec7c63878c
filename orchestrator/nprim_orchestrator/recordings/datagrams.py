"""From UDP payloads to a Mid-360's points and IMU readings."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

import numpy as np

from nprim_flight.drivers.livox.packets import IMU, decode_imu, decode_points, parse_packets
from nprim_orchestrator.recordings.contents import Content, Points, ReadingLog, Readings

_BATCH = 228  # datagrams: a tenth of a second
_MAX_DAMAGED_SHARE = 0.05  # of a batch; a working lidar also sends a few frames of other kinds


def decode_datagrams(datagrams: Iterable[tuple[str, bytes]], log: ReadingLog) -> Iterator[Content]:
    """Decode pairs of a sender and a payload. Other traffic gives nothing."""
    batches: dict[str, list[bytes]] = defaultdict(list)
    for sender, datagram in datagrams:
        batches[sender].append(datagram)
        if len(batches[sender]) == _BATCH:
            yield from _decode(sender, batches.pop(sender), log)
    for sender, batch in batches.items():
        yield from _decode(sender, batch, log)


def _decode(sender: str, batch: list[bytes], log: ReadingLog) -> Iterator[Content]:
    batch = list(dict.fromkeys(batch))  # a capture on all interfaces sees a bridged packet twice
    packets = parse_packets(batch)
    is_imu = packets.headers["kind"] == IMU
    if is_imu.any():
        inertial = packets[is_imu]
        yield Readings(sender, np.column_stack([inertial.stamps_s, decode_imu(inertial).reshape(-1, 6)]))
    if not is_imu.all():
        if len(batch) - len(packets) > _MAX_DAMAGED_SHARE * _BATCH:
            log.note("some of the lidar's packets are damaged, and were skipped")
        yield Points(sender, *decode_points(packets[~is_imu]))
