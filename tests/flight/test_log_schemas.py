"""The log's JSON schemas keep to what Lichtblick's reader accepts, and name the fields that can be plotted."""

import io
import json
from pathlib import Path

import pytest
from mcap.reader import make_reader

from bench_top import BenchTop, mission_to
from nprim_flight.log import topics
from nprim_flight.log.reader import FlightLog
from nprim_flight.log.topics import Record
from nprim_flight.log.writer import LogWriter
from rigs import dense

SCALARS = {bool: "boolean", str: "string", int: "number", float: "number"}


def logged(records):
    """Each JSON message with its topic and schema."""
    writer = LogWriter(file := io.BytesIO(), 0.0)
    for record in records:
        writer.write(record)
    writer._writer.finish()
    file.seek(0)
    return [
        (channel.topic, json.loads(schema.data), json.loads(message.data))
        for schema, channel, message in make_reader(file).iter_messages()
        if schema.encoding == "jsonschema"
    ]


def declared(schema, path=""):
    """Types by path. An array may hold numbers, texts, flags or objects, and every field needs one type."""
    if schema["type"] == "array":
        assert schema["items"]["type"] != "array", f"{path} is an array of arrays"
        return declared(schema["items"], f"{path}[]")
    if schema["type"] == "object":
        return set().union(*(declared(part, f"{path}.{name}") for name, part in schema["properties"].items()))
    assert schema["type"] in SCALARS.values()
    return {(path, schema["type"])}


def plottable(value, path=""):
    if isinstance(value, list):
        return set().union(*(plottable(item, f"{path}[]") for item in value if not isinstance(item, list)))
    if isinstance(value, dict):
        return set().union(*(plottable(part, f"{path}.{name}") for name, part in value.items()))
    return set() if value is None else {(path, SCALARS[type(value)])}


def stored_flight():
    (log,) = (Path(__file__).parents[1] / "stored/0.1.0/sitl/logs").glob("*.mcap")
    wanted = topics.SETUP, topics.STATUS, topics.CONTROL, topics.REQUEST, topics.UPDATE
    return [Record(topic, fields["time_s"], fields) for topic, fields in FlightLog(log).read(*wanted)]


def new_flight():
    bench = BenchTop(mission_to(6), dense(3).world, start=(-32.0, 0.0)).start()
    bench.run(30, until=lambda: bench.report.arrived)
    return bench.records


@pytest.mark.parametrize("flight", [stored_flight, new_flight])
def test_every_topic_of_a_flight_opens_and_declares_all_that_its_messages_hold(flight):
    messages = logged(flight())
    assert {topics.REQUEST, topics.UPDATE} <= {topic for topic, _, _ in messages}
    for topic, schema, message in messages:
        assert not plottable(message) - declared(schema), topic


@pytest.mark.parametrize(
    "field", [None, [], (), [None], [[]], [[1.0, 2.0]], ((1.0,),), {"inner": [[1.0]]}, [{"a": []}]]
)
def test_a_field_without_a_type_that_a_viewer_knows_is_kept_and_not_declared(field):
    ((_, schema, message),) = logged([Record(topics.SETUP, 1.0, {"odd": field, "release": "1"})])
    assert declared(schema) == {(".time_s", "number"), (".release", "string")}
    assert message["odd"] == json.loads(json.dumps(field))
