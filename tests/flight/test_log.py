import io
import threading
from collections import Counter

import numpy as np
import pytest
import torch
from mcap.reader import make_reader
from mcap_protobuf.decoder import DecoderFactory

from bench_top import BenchTop, mission_to, onboard
from nprim_flight.log import topics
from nprim_flight.log.reader import FlightLog
from nprim_flight.log.writer import LogWriter
from nprim_flight.onboard.non_blocking_sender import NonBlockingSender
from nprim_flight.onboard.replay import replay
from nprim_models.core.geometry import matrix_of
from nprim_models.errors import InputError
from nprim_models.policies.policy import Policy
from nprim_models.policies.ranker.layout import SIGHT
from nprim_models.policies.shipped import SHIPPED_POLICIES
from nprim_models.scan import Sensor
from rigs import dense, shipped

POLICY = onboard(shipped("neural-primitive"))


@pytest.fixture(scope="module")
def flown(tmp_path_factory):
    bench = BenchTop(mission_to(20), dense(3).world, start=(-32.0, 0.0)).start()
    bench.run(30, until=lambda: bench.report.arrived)
    path = tmp_path_factory.mktemp("log") / "flight.mcap"
    with path.open("wb") as file:
        writer = LogWriter(file, 0.0)
        for number, record in enumerate(bench.records):
            writer.write(record)
            if number % 40 == 0:
                writer.sync()
        writer.finish()
    return bench, path


def changed_policy(change):
    module, saved = torch.jit.load(SHIPPED_POLICIES["neural-primitive"]), io.BytesIO()
    with torch.no_grad():
        change(module)
    torch.jit.save(module, saved)
    return onboard(Policy(saved.getvalue(), "changed.pt"))


def test_the_standard_reader_finds_every_record_and_the_clouds_lie_on_the_world(flown):
    bench, path = flown
    with path.open("rb") as file:
        reader = make_reader(file, validate_crcs=True, decoder_factories=[DecoderFactory()])
        assert Counter(channel.topic for _, channel, _ in reader.iter_messages()) == Counter(
            r.topic for r in bench.records
        )
        schema, _, _, cloud = list(reader.iter_decoded_messages([topics.SCAN]))[-1]
    place, turn = cloud.pose.position, cloud.pose.orientation
    points = np.frombuffer(cloud.data, "<f4").reshape(-1, 3) @ matrix_of(np.array([turn.w, turn.x, turn.y, turn.z])).T
    points += np.array([place.x - 32, place.y, place.z + bench.body.rest_m]) - bench.pose.offset_m
    assert schema.name == "foxglove.PointCloud" and np.median(np.abs(bench.world.clearance_m(points))) < 0.03


def test_a_replay_with_the_policy_that_flew_is_exact(flown):
    comparisons = list(replay(FlightLog(flown[1]), POLICY))
    assert len(comparisons) > 25
    assert {one.plan_m for one in comparisons} <= {0.0, None} and {one.trajectory_m for one in comparisons} <= {
        0.0,
        None,
    }


def test_another_policy_differs_among_the_trees_and_leaves_the_course_alone(flown):
    def ignore_clearances(module):
        next(module.parameters())[:, :SIGHT] = 0

    comparisons = list(replay(FlightLog(flown[1]), changed_policy(ignore_clearances)))
    different = [one for one in comparisons if (one.plan_m or 0) > 0.1]
    assert any(one.position_W[0] > 5 for one in different)
    assert {one.trajectory_m for one in comparisons} <= {0.0, None}


@pytest.mark.parametrize(
    "tail", [b"", bytes(4096), np.random.default_rng(0).bytes(4096)], ids=["cut", "zeros", "noise"]
)
@pytest.mark.parametrize("share", [0.8, 0.9, 0.97])
def test_a_log_that_lost_its_end_reads_up_to_there(flown, tmp_path, share, tail):
    content = flown[1].read_bytes()
    (tmp_path / "cut.mcap").write_bytes(content[: round(share * len(content))] + tail)
    whole, cut = FlightLog(flown[1]), FlightLog(tmp_path / "cut.mcap")
    everything, kept = list(whole.read(topics.SCAN)), list(cut.read(topics.SCAN))
    assert whole.is_whole and not cut.is_whole
    assert kept == everything[: len(kept)] and sum(len(points) for _, points in kept) > (share - 0.15) * sum(
        len(points) for _, points in everything
    )


def test_other_files_are_not_taken_for_logs(flown, tmp_path):
    later = flown[1].read_bytes().replace(b"nprim-flight 1", b"nprim-flight 9")
    for content, cause in ((b"", "not a flight log"), (b"text" * 99, "not a flight log"), (later, "log format 9")):
        (tmp_path / "other").write_bytes(content)
        with pytest.raises(InputError, match=cause):
            list(replay(FlightLog(tmp_path / "other"), POLICY))


def test_a_stuck_disk_costs_records_and_never_the_senders_time():
    freed, written = threading.Event(), []
    sender = NonBlockingSender(lambda item: freed.wait() and written.append(item), capacity=10)
    for number in range(100):
        sender.send(number)
    freed.set()
    sender.close()
    assert written == sorted(written) and len(written) + sender.dropped == 100 and 10 <= len(written) <= 11


def test_a_policy_must_pass_its_self_test_and_suit_the_mount():
    mounted = Sensor(kind="mid360", mount_tilt_deg=-20)
    assert POLICY.sensor_from(mounted) == mounted.model_copy(update={"range_m": 8.0})  # as in a benchmark
    assert shipped("npe2enet").passes_self_test()
    for policy, sensor, cause in (
        (changed_policy(lambda module: next(module.parameters()).mul_(0.5)), mounted, "fails its self-test"),
        (onboard(shipped("npe2enet")), mounted, "not trained for a mid360"),
        (POLICY, Sensor(kind="mid360"), "tilt of 0 degrees; mount the lidar at -30 to -10"),
    ):
        with pytest.raises(InputError, match=cause):
            policy.sensor_from(sensor)
