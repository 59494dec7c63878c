from types import SimpleNamespace

import numpy as np
import pytest

from bench_top import BenchTop
from nprim_dashboards.catalogue import Metrics
from nprim_flight.drivers.px4.status_text import Severity, StatusTexts
from nprim_flight.estimation.odometry.health import COVERED, OdometryHealth, Quality
from nprim_flight.log.topics import ODOMETRY
from nprim_flight.onboard.phases import Phase
from nprim_flight.onboard.recorder import Recorder


def shown(messages):
    """Join the chunks as MAVLink says: one with the id zero stands alone, and a short one ends a text."""
    texts, chunks = [], []
    for _, fields in messages:
        assert fields["chunk_seq"] == len(chunks) and 0 < len(fields["text"].encode()) <= 50
        chunks.append(fields["text"])
        if not fields["id"] or len(fields["text"]) < 50:
            texts, chunks = [*texts, (fields["severity"], "".join(chunks).rstrip())], []
    return texts


def sent_in(duration_s, *added):
    texts = StatusTexts((sent := []).append)
    for severity, text in added:
        texts.add(severity, text)
    for now_s in np.arange(0, duration_s, 0.01):
        texts.step(now_s)
    return sent


@pytest.mark.parametrize("length", [1, 49, 50, 51, 100, 149])
def test_a_text_arrives_whole(length):
    assert shown(sent_in(1, (Severity.INFO, "x" * length))) == [(6, "x" * length)]


def test_a_text_is_cut_to_three_chunks_of_ascii():
    assert shown(sent_in(1, (Severity.INFO, "é" * 500))) == [(6, "?" * 146 + "...")]


def test_in_a_flood_the_rate_is_kept_and_a_fault_comes_first_and_is_never_dropped():
    flood = [(Severity.ERROR, "fault"), *((Severity.WARNING, f"{number}") for number in range(99))]
    assert len(sent_in(0.45, *flood)) == 5
    assert [text for _, text in shown(sent_in(9, *flood))] == ["fault", *map(str, range(92, 99))]
    assert shown(sent_in(0.05, *flood[::-1])) == [(3, "fault")]


def test_a_flights_phases_and_its_fault_reach_the_ground_station_and_the_health_is_recorded():
    bench, metrics, logged, sent = BenchTop().start(), Metrics(), [], []
    recorder = Recorder(SimpleNamespace(send=logged.append, dropped=0), metrics, print, StatusTexts(sent.append))
    bench.health = lambda: OdometryHealth(Quality.POOR, COVERED) if bench.position[0] > 1 else OdometryHealth()

    def record():
        recorder.odometry_health(bench.now_s, bench.health())
        recorder.step(bench.now_s, bench.telemetry, bench.supervisor)
        return bench.supervisor.phase == Phase.DONE and recorder.has_told_all

    bench.run(20, until=record)
    assert (6, "Navigating; PX4 is in Offboard") in shown(sent)
    assert (3, "Fault (pose): the lidar odometry is poor (a covered lidar)") in shown(sent)
    assert [one.fields["quality"] for one in logged if one.topic == ODOMETRY] == ["good", "poor"]
    assert metrics.registry.get_sample_value("nprim_flight_odometry_quality") == 2
