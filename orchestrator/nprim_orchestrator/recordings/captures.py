"""Packet captures in pcap and pcapng, as tcpdump and Wireshark write them."""

import re
import socket
import struct
from collections.abc import Iterator
from pathlib import Path

import dpkt

from nprim_models.errors import InputError
from nprim_orchestrator.recordings.contents import Content, ReadingLog
from nprim_orchestrator.recordings.damage import Damaged, RecordFile
from nprim_orchestrator.recordings.datagrams import decode_datagrams

PCAP_STARTS = (b"\xd4\xc3\xb2\xa1", b"\xa1\xb2\xc3\xd4", b"\x4d\x3c\xb2\xa1", b"\xa1\xb2\x3c\x4d")
PCAPNG_START = b"\x0a\x0d\x0d\x0a"
_LINK_LAYERS = {  # by their LINKTYPE numbers
    0: dpkt.loopback.Loopback,
    1: dpkt.ethernet.Ethernet,
    101: dpkt.ip.IP,
    113: dpkt.sll.SLL,
    228: dpkt.ip.IP,
    276: dpkt.sll2.SLL2,
}
_MAX_RECORD_BYTES = 2**19  # twice tcpdump's snap length
_BEFORE_FRAME_BYTES = {dpkt.pcap.Reader: 16, dpkt.pcapng.Reader: 28}  # of a record
_ADDRESS_BYTES = 12  # of an Ethernet frame, before its type
_CHANGING_BYTES = 10  # of an IP header, from its length to its checksum
_NOTHING = rb"\Z."  # a regular expression that never matches
# dpkt takes apart whatever protocol a frame claims to hold, and each fails in its own way.
_ERRORS = (Damaged, dpkt.Error, struct.error, ValueError, IndexError, AttributeError, TypeError)


def read_capture(path: Path, log: ReadingLog) -> Iterator[Content]:
    """Yield what any Mid-360 in a capture sent, on whatever ports."""
    return decode_datagrams(_datagrams(path, log), log)


def _datagrams(path: Path, log: ReadingLog) -> Iterator[tuple[str, bytes]]:
    with path.open("rb") as raw:
        is_pcapng, file = raw.peek().startswith(PCAPNG_START), RecordFile(raw, path.name, log, _MAX_RECORD_BYTES)
        try:
            reader = dpkt.pcapng.Reader(file) if is_pcapng else dpkt.pcap.Reader(file)
        except _ERRORS:
            raise InputError(f"{path} is cut short or damaged in its header, before any packet") from None
        if not (link_layer := _LINK_LAYERS.get(reader.datalink())):
            raise InputError(f"{path} has link type {reader.datalink()}; capture on the lidar's Ethernet interface")
        start, pattern = file.tell(), None
        while True:
            try:
                for _, frame in reader:
                    if not frame:
                        raise Damaged
                    start = file.tell()
                    if ip := _lidars_packet(link_layer, frame, log):
                        pattern = pattern or _pattern_of(frame, ip.src + ip.dst)
                        yield socket.inet_ntoa(ip.src), ip.data.data
                return
            except _ERRORS:
                if not file.skip_damage(start, pattern or _NOTHING, _BEFORE_FRAME_BYTES[type(reader)]):
                    return
                start = file.tell()


def _pattern_of(frame: bytes, addresses: bytes) -> bytes:
    """Return a regular expression for the start of all frames that went the same way as this one."""
    return re.escape(frame[: frame.find(addresses) - _CHANGING_BYTES]) + b"." * _CHANGING_BYTES + re.escape(addresses)


def _lidars_packet(link_layer: type, frame: bytes, log: ReadingLog) -> dpkt.ip.IP | None:
    """Return a frame's IP packet if its UDP payload starts as a Mid-360's does: with 0 and its own length."""
    try:
        packet = link_layer(frame)
        if getattr(packet, "ethtype", None) == dpkt.ethernet.ETH_TYPE_8021Q:  # dpkt leaves it in a cooked capture
            packet = dpkt.ethernet.Ethernet(bytes(_ADDRESS_BYTES) + packet.ethtype.to_bytes(2, "big") + packet.data)
    except _ERRORS:
        return None
    ip = packet if isinstance(packet, dpkt.ip.IP) else packet.data
    if not (isinstance(ip, dpkt.ip.IP) and isinstance(udp := ip.data, dpkt.udp.UDP)):
        return None
    size = udp.ulen - udp.__hdr_len__
    if udp.data[:1] != b"\0" or int.from_bytes(udp.data[1:3], "little") != size:
        return None
    if len(udp.data) < size:
        log.note("packets were cut by the capture's snap length or by fragmentation; capture with `tcpdump -s 0`")
    return ip
