"""MAVLink 2 on the simulated side, by pymavlink: between bytes, and names with fields."""

from collections.abc import Iterator

from pymavlink.dialects.v20 import development as dialect

from nprim_flight.drivers.px4.messages import Message

_CLASSES = {kind.msgname: kind for kind in dialect.mavlink_map.values()}
NUMBERS = {name: kind.id for name, kind in _CLASSES.items()}


class Codec:
    """Encodes and decodes the messages of one MAVLink component."""

    def __init__(self, system: int = 1, component: int = 1) -> None:
        self._mavlink = dialect.MAVLink(None, system, component)
        self._mavlink.robust_parsing = True

    def encode(self, message: Message) -> bytes:
        """Encode a message. A field that is not given is zero."""
        kind = _CLASSES[message.name]
        lengths = dict(zip(kind.ordered_fieldnames, kind.array_lengths, strict=True))
        zeros = {name: [0] * lengths[name] if lengths[name] else 0 for name in kind.fieldnames}
        content = kind(**zeros | message.fields).pack(self._mavlink)
        self._mavlink.seq = (self._mavlink.seq + 1) % 256
        return content

    def decode(self, content: bytes) -> Iterator[Message]:
        for found in self._mavlink.parse_buffer(content) or ():
            if found.get_type() in _CLASSES:
                yield Message(found.get_type(), {name: getattr(found, name) for name in found.fieldnames})


def number_of(datagram: bytes) -> int:
    """The message's number, without the cost of decoding it."""
    return int.from_bytes(datagram[7:10], "little")
