"""The process that writes the log. It ends the file properly even if the rest of the program was killed.

It imports nothing that loads Numba, which would double its memory.
"""

import math
import os
import sys
import time
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import IO, Any

from foxglove_schemas_protobuf.FrameTransform_pb2 import FrameTransform
from foxglove_schemas_protobuf.Log_pb2 import Log
from foxglove_schemas_protobuf.PackedElementField_pb2 import PackedElementField
from foxglove_schemas_protobuf.PointCloud_pb2 import PointCloud
from foxglove_schemas_protobuf.Pose_pb2 import Pose
from foxglove_schemas_protobuf.PosesInFrame_pb2 import PosesInFrame
from foxglove_schemas_protobuf.SceneEntity_pb2 import SceneEntity
from foxglove_schemas_protobuf.SceneUpdate_pb2 import SceneUpdate
from mcap.writer import Writer
from mcap_protobuf.schema import register_schema
from pydantic_core import to_json

from nprim_flight.log import topics
from nprim_flight.log.topics import Record

SYNC_EVERY_S = 0.5  # a power cut loses no more than this
_ATTITUDE_SETPOINT = {"q": [1.0], "thrust": 0.0, "body_roll_rate": 0.0, "body_pitch_rate": 0.0, "body_yaw_rate": 0.0}
_TRAJECTORY = {"duration_s": 0.0, "brake_s": 0.0, "braking_mps2": 0.0}
# Examples of the fields that a topic's first record may lack, or have as null.
_OPTIONAL_FIELDS: dict[str, dict[str, Any]] = {
    topics.STATUS: {"braking_s": 0.0},
    topics.CONTROL: {"spread_m": 0.0, "battery_share": 0.0, "sent": _ATTITUDE_SETPOINT},
    topics.UPDATE: {
        "scan": {"time_s": 0.0, "far_returns": 0, "p_WB": [0.0], "ages_ms": [0], "age_runs": [0], "distant": 0},
        "plans": [_TRAJECTORY],
        "max_mps": 0.0,
        "commit": {"start_s": 0.0, "look_rad": 0.0} | _TRAJECTORY,
    },
}
_WORLD = "world"  # the names of the frames in a viewer
_BODY = "body"
_TRACK_COLOUR = {"r": 0.9, "g": 0.3, "b": 0.1, "a": 0.5}
_TRACK_SHOWN_NS = 150_000_000  # a little longer than a scan, so that a track that has ended vanishes
_LINE_M = 0.05  # the thickness of a velocity's line
_XYZ = [PackedElementField(name=name, offset=4 * i, type=PackedElementField.FLOAT32) for i, name in enumerate("xyz")]


def run(path: Path, sources: list[Connection]) -> None:
    """Write the records that come from the sources, until all of those have closed."""
    os.nice(5)
    try:
        with path.open("ab") as file:
            log, synced_s = LogWriter(file, time.time() - time.monotonic()), 0.0
            while sources:
                for source in (source for source in wait(sources, SYNC_EVERY_S) if isinstance(source, Connection)):
                    try:
                        record = source.recv()
                    except (EOFError, OSError):  # also for a sender that was killed in mid-record
                        sources.remove(source)
                    else:
                        log.write(record)
                if time.monotonic() - synced_s > SYNC_EVERY_S:
                    log.sync()
                    synced_s = time.monotonic()
            log.finish()
    except OSError as error:
        with suppress(OSError):
            print(f"nprim: the flight goes on, but its log ends here: {error.strerror}", file=sys.stderr)


class LogWriter:
    """Writes records to an MCAP file, registering each topic's schema at its first record."""

    def __init__(self, file: IO[bytes], epoch_s: float, profile: str = topics.PROFILE) -> None:
        """`epoch_s` is the date at which the records' clock read zero."""
        self._file, self._writer = file, Writer(file)
        self._writer.start(library=f"{profile} {topics.VERSION}")
        self._channels: dict[str, int] = {}
        self._epoch_s = epoch_s

    def write(self, record: Record) -> None:
        time_ns = max(0, round((record.time_s + self._epoch_s) * 1e9))
        if message := _for_foxglove(record):
            for stamped in message.entities if isinstance(message, SceneUpdate) else [message]:
                stamped.timestamp.FromNanoseconds(time_ns)
            content = message.SerializeToString()
        else:
            content = to_json({"time_s": record.time_s} | record.fields, inf_nan_mode="null")
        if record.topic not in self._channels:
            self._channels[record.topic] = self._register(record, message)
        self._writer.add_message(self._channels[record.topic], time_ns, content, time_ns)

    def sync(self) -> None:
        """Make all that has been written survive a power cut."""
        self._writer.flush()
        os.fsync(self._file.fileno())

    def finish(self) -> None:
        """Write the file's index and footer."""
        self._writer.finish()
        self._file.flush()
        os.fsync(self._file.fileno())

    def _register(self, record: Record, message: Any) -> int:
        if message:
            return self._writer.register_channel(record.topic, "protobuf", register_schema(self._writer, type(message)))
        schema = to_json(
            _schema_of(_filled({"time_s": record.time_s} | record.fields, _OPTIONAL_FIELDS.get(record.topic)))
        )
        name = "nprim" + record.topic.replace("/", ".")
        return self._writer.register_channel(
            record.topic, "json", self._writer.register_schema(name, "jsonschema", schema)
        )


def _schema_of(value: Any) -> dict[str, Any] | None:
    """Return the JSON schema that lets a viewer plot values like this one, or None if it must be left out.

    Lichtblick rejects a whole topic whose schema has an array of arrays, or a field with no type. A field that the
    schema leaves out is still in the messages, and shows among the raw ones.
    """
    if isinstance(value, dict):
        parts = {name: _schema_of(part) for name, part in value.items()}
        return {"type": "object", "properties": {name: part for name, part in parts.items() if part}}
    if isinstance(value, list | tuple):
        items = _schema_of(value[0]) if value else None
        return {"type": "array", "items": items} if items and items["type"] != "array" else None
    if value is None:
        return None
    return {"type": "boolean" if isinstance(value, bool) else "string" if isinstance(value, str) else "number"}


def _filled(fields: Any, example: Any) -> Any:
    """Return the fields, completed from the example wherever they are missing, null or empty."""
    if isinstance(fields, dict) and isinstance(example, dict):
        return {name: _filled(fields.get(name), example.get(name)) for name in fields | example}
    return example if fields is None or isinstance(example, list) else fields


def _for_foxglove(record: Record) -> Any:
    fields = record.fields
    if record.topic in (topics.SCAN, topics.DISTANT):
        pose = Pose(position=_named("xyz", fields["p_WS"]), orientation=_named("wxyz", _quaternion(fields["R_WS"])))
        return PointCloud(frame_id=_WORLD, pose=pose, point_stride=12, fields=_XYZ, data=fields["points"])
    if record.topic == topics.POSE:
        place, turn = _named("xyz", fields["position"]), _named("wxyz", fields["q_WB"])
        return FrameTransform(parent_frame_id=_WORLD, child_frame_id=_BODY, translation=place, rotation=turn)
    if record.topic == topics.PATH:
        poses = [Pose(position=_named("xyz", place), orientation=_named("w", [1])) for place in fields["positions"]]
        return PosesInFrame(frame_id=_WORLD, poses=poses)
    if record.topic == topics.CYLINDERS:
        return SceneUpdate(entities=map(_entity, fields["tracks"]))
    if record.topic == topics.EVENT:
        return Log(
            level=Log.ERROR if fields["name"] == "fault" else Log.INFO, name=fields["name"], message=fields["text"]
        )
    return None


def _entity(track: dict[str, Any]) -> SceneEntity:
    """Draw a track as its cylinder, and a line to where it will be in a second."""
    centre, upright = track["centre_W"], _named("w", [1])
    ahead = [place + speed for place, speed in zip(centre, track["velocity_W"], strict=True)]
    size = _named("xyz", [2 * track["radius_m"], 2 * track["radius_m"], 2 * track["half_height_m"]])
    pose = Pose(position=_named("xyz", centre), orientation=upright)
    cylinder: Any = {"pose": pose, "size": size, "bottom_scale": 1, "top_scale": 1, "color": _TRACK_COLOUR}
    ends = [_named("xyz", centre), _named("xyz", ahead)]
    line: Any = {"pose": Pose(orientation=upright), "points": ends, "thickness": _LINE_M, "color": _TRACK_COLOUR}
    lifetime: Any = {"nanos": _TRACK_SHOWN_NS}
    return SceneEntity(frame_id=_WORLD, id=str(track["id"]), lifetime=lifetime, cylinders=[cylinder], lines=[line])


def _named(names: str, values: Any) -> Any:
    return dict(zip(names, map(float, values), strict=True))


def _quaternion(R: Any) -> tuple[float, ...]:
    yaw, pitch, roll = math.atan2(R[1, 0], R[0, 0]), -math.asin(max(-1, min(1, R[2, 0]))), math.atan2(R[2, 1], R[2, 2])
    (cy, sy), (cp, sp), (cr, sr) = ((math.cos(angle / 2), math.sin(angle / 2)) for angle in (yaw, pitch, roll))
    return (
        cr * cp * cy + sr * sp * sy,
        sr * cp * cy - cr * sp * sy,
        cr * sp * cy + sr * cp * sy,
        cr * cp * sy - sr * sp * cy,
    )
