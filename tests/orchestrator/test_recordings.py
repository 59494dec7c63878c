"""Every format gives what the lidar sent, a damaged file what it holds, and nonsense one line."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from nprim_flight.drivers.livox.packets import IMU, LOW_CONFIDENCE
from nprim_models.errors import InputError
from nprim_orchestrator.recordings.contents import Points, ReadingLog
from nprim_orchestrator.recordings.formats import read_recording
from nprim_orchestrator.recordings.inspection import inspect
from nprim_orchestrator.recordings.ros_messages import RosMessage, decode_livox
from recording_files import CUSTOM, LIDAR, Messages, as_they_arrive, published, write_bag, write_capture
from walk import along, carry, grove, write_recording

ROS1, ROS2 = Messages(is_ros1=True), Messages()


@pytest.fixture(scope="module")
def walk():
    return carry(grove(), along([(0, 0), (2, 0)], rest_s=0.5))


@pytest.fixture(scope="module")
def clouds(walk):
    return published(walk.datagrams)[0]


@pytest.fixture(scope="module")
def sparse(clouds):
    return [tuple(part[::20] for part in cloud) for cloud in clouds]


@pytest.fixture(scope="module")
def imu(walk):
    return published(walk.datagrams)[1]


@pytest.fixture(scope="module")
def files(tmp_path_factory, walk, clouds, imu):
    folder = tmp_path_factory.mktemp("recordings")
    ros1, ros2 = (as_they_arrive(ros.custom(clouds), ros.imu(imu)) for ros in (ROS1, ROS2))
    write_recording(folder / "ours.mcap", walk)
    write_capture(folder / "walk.pcap", walk.datagrams)
    write_capture(folder / "walk.pcapng", walk.datagrams, "cooked-2")
    write_bag(folder / "walk.bag", ros1)
    write_bag(folder / "lz4.bag", ros1, compression="LZ4")
    write_bag(folder / "db3", ros2)
    write_bag(folder / "mcap", ros2, "MCAP", "STORAGE")
    write_bag(folder / "by-file", ros2, compression="FILE")
    write_bag(folder / "by-message", ros2, compression="MESSAGE")
    return folder


def inspected(path, lidar=None, imu=None):
    return inspect(path, lidar, imu, lambda _: None)


def points_in(path):
    """Rows of a time and a point, in the order of time."""
    found = [c for c in read_recording(path, ReadingLog()) if isinstance(c, Points)]
    rows = np.vstack([np.column_stack([cloud.times_s, cloud.points_L]) for cloud in found])
    return rows[np.argsort(rows[:, 0], kind="stable")]


def returns_in(clouds):
    points, tags, times_ns = map(np.concatenate, zip(*clouds, strict=True))
    return np.column_stack([times_ns / 1e9, points])[points.any(axis=1) & (tags & LOW_CONFIDENCE == 0)]


def refusal(path, **choice):
    with pytest.raises(InputError) as error:
        inspected(path, **choice)
    return str(error.value)


FILES = ["ours.mcap", "walk.pcap", "walk.pcapng", "walk.bag", "lz4.bag", "db3/db3.db3", "mcap/mcap.mcap"]


@pytest.mark.parametrize("name", [*FILES, "db3", "mcap/metadata.yaml", "by-file", "by-message"])
def test_each_format_gives_what_the_lidar_sent(files, clouds, imu, name):
    found = inspected(files / name)
    assert not found.notes and len(found.readings) > len(imu) - 5
    sent = imu[np.searchsorted(imu[:, 0], found.readings[:, 0] - 1e-6)]
    assert np.allclose(found.readings, sent * [1, 1, 1, 1, 9.81, 9.81, 9.81], rtol=0, atol=1e-6)
    assert np.abs(points_in(files / name) - returns_in(clouds)).max() < 1e-5


@pytest.mark.parametrize("link", ["vlan", "cooked", "cooked-vlan", "loopback", "raw"])
def test_other_link_layers(tmp_path, walk, link):
    datagrams = walk.datagrams[:100]
    plain = points_in(write_capture(tmp_path / "plain.pcap", datagrams))
    twice = write_capture(tmp_path / "other.pcap", datagrams, link, [LIDAR] * 2)  # as on a bridge and its port
    assert np.array_equal(points_in(twice), plain)


@pytest.mark.parametrize("ros, is_little", [(ROS1, True), (ROS2, True), (ROS2, False)])
@pytest.mark.parametrize("frame", ["", "abc", "livox", "livox_frame"])
def test_livoxs_message_is_read_as_rosbags_writes_it(ros, is_little, frame):
    rows = [(5000 * k, k + 1.0, -2.0, 0.5, 9, 0b1000 * (k == 1), k) for k in range(3)]
    points = [ros.types["livox_ros_driver2/msg/CustomPoint"](*row) for row in rows]
    message = ros.types[CUSTOM](ros.header(9e9, frame), 7 * 10**9, 3, 1, np.zeros(3, np.uint8), points)
    data = (
        ros.serialised(message, CUSTOM) if is_little else ros.store.serialize_cdr(message, CUSTOM, little_endian=False)
    )
    cloud = decode_livox(RosMessage("/a", CUSTOM, ros.is_ros1, bytes(data)))
    assert cloud.points_L.tolist() == [[1, -2, 0.5], [3, -2, 0.5]]
    assert (*cloud.times_s, cloud.to_header_s) == pytest.approx((7, 7.00001, 2), abs=1e-9)


@pytest.mark.parametrize("epoch_ns", [0, 18 * 10**17])
@pytest.mark.parametrize(
    "field, times_of",
    [
        (("timestamp", "<f8"), lambda ns: ns),
        (("timestamp", "<f8"), lambda ns: ns / 1e9),
        (("timestamp", "<f8"), lambda ns: ns - ns[0]),
        (("t", "<u4"), lambda ns: ns - ns[0]),
        (("offset_time", "<u4"), lambda ns: (ns - ns[0]) // 1000),
        (("time", "<f4"), lambda ns: (ns - ns[0]) / 1e6),
        (("time", "<f4"), lambda ns: (ns - ns[0]) / 1e9),
    ],
)
def test_a_point_clouds_times_are_read_in_any_unit(tmp_path, sparse, field, times_of, epoch_ns):
    clouds = [(points, tags, times_ns + epoch_ns) for points, tags, times_ns in sparse[:3]]
    path = write_bag(tmp_path / "walk.bag", ROS1.cloud(clouds, field, times_of))
    assert np.abs(points_in(path) - returns_in(clouds)).max() < 1e-5


def test_a_bz2_bag(tmp_path, sparse):
    path = write_bag(tmp_path / "walk.bag", ROS1.custom(sparse[:2]), compression="BZ2")
    assert np.abs(points_in(path) - returns_in(sparse[:2])).max() < 1e-5


def test_a_bag_needs_neither_definitions_nor_metadata_and_may_be_split(tmp_path, sparse, imu):
    messages = as_they_arrive(ROS2.custom(sparse), ROS2.imu(imu))
    (folder := tmp_path / "walk").mkdir()
    for number, part in ((2, messages[:300]), (10, messages[300:])):
        file = shutil.move(write_bag(tmp_path / f"{number}", part) / f"{number}.db3", folder / f"walk_{number}.db3")
        with closing(sqlite3.connect(file)) as database:
            database.execute("DROP TABLE message_definitions")
    found = inspected(folder)
    assert len(found.readings) > len(imu) - 5 and found.notes == [
        "the bag has no metadata.yaml, so it may have been cut short"
    ]
    (folder / "metadata.yaml").write_text("relative_file_paths:\n- walk_2.db3\n- walk_10.db3\n- walk_11.db3\n")
    assert inspected(folder).notes == ["the bag's file walk_11.db3 is missing"]


@pytest.mark.parametrize("name", FILES)
def test_a_cut_file_gives_what_it_holds_and_says_so(tmp_path, files, name):
    content = (files / name).read_bytes()
    (path := tmp_path / "cut").write_bytes(content[: len(content) * 4 // 5 + 1])
    found = inspected(path)
    assert 1.2 < np.ptp(found.readings[:, 0]) < 2.2 and "cut short" in found.notes[0]


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("is_early", [False, True])
def test_reading_goes_on_after_damage(tmp_path, files, imu, name, is_early):
    content = bytearray((files / name).read_bytes())
    start = {".db3": 10**6, ".bag": 4200}.get(Path(name).suffix, 2000) if is_early else len(content) // 2
    content[start : start + 500_000] = np.random.default_rng(0).bytes(500_000)  # early, it takes the topics' names
    (path := tmp_path / "damaged").write_bytes(content)
    found = inspected(path)
    assert found.readings[-1, 0] > imu[-5, 0] and "damaged" in found.notes[0]


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("size", [0, 5, 20, 150, 5000])
def test_a_file_with_next_to_nothing_is_refused(tmp_path, files, name, size):
    with (files / name).open("rb") as file:
        (path := tmp_path / "stub").write_bytes(file.read(size))
    assert refusal(path).startswith(str(path))


@pytest.mark.parametrize(
    "scales, offset_s, cause",
    [
        ([1, 57.3, 1], 0, "degrees a second"),
        ([1, 1, 1000], 0, "gravity in neither unit"),
        ([1, 1, 0], 0, "gravity in neither unit"),
        ([1, 1, 1], 1.7e9, "another clock"),
        ([1, 1, 1], -0.8, "another clock"),
        ([0, 1, 1], 5, "stands still"),
        ([1000, 1, 1], 0, "not in seconds"),
        ([10, 1, 1], 0, "40 Hz or more"),
    ],
)
def test_an_imu_that_makes_no_sense_is_refused(tmp_path, sparse, imu, scales, offset_s, cause):
    rows = imu * np.repeat(scales, [1, 3, 3]) + np.eye(7)[0] * offset_s
    assert cause in refusal(write_bag(tmp_path / "walk.bag", [*ROS1.custom(sparse), *ROS1.imu(rows)]))


@pytest.mark.parametrize(
    "messages_of, cause",
    [
        (lambda clouds: ROS1.cloud((1000 * points, *rest) for points, *rest in clouds), "millimetres"),
        (lambda clouds: ROS1.cloud(clouds, ("ring", "<u4")), "no time for each point"),
        (lambda clouds: ROS1.cloud(clouds, times_of=lambda ns: ns[0]), "the same time for every point"),
        (lambda clouds: ROS1.cloud(clouds, ("time", "<f4"), lambda ns: ns / 1e9 + 1e5), "single precision"),
        (lambda clouds: ROS1.custom((p, tags, 0 * ns + ns[0]) for p, tags, ns in clouds), "no usable time"),
        (lambda c: ROS1.custom(c + [(p, tags, ns + 10**7) for p, tags, ns in c]), "several lidars"),
        (lambda clouds: [], "no lidar points"),
    ],
)
def test_points_that_make_no_sense_are_refused(tmp_path, sparse, imu, messages_of, cause):
    assert cause in refusal(write_bag(tmp_path / "walk.bag", [*messages_of(sparse), *ROS1.imu(imu)]))


def test_a_capture_without_imu_or_with_cut_packets_is_refused(tmp_path, walk):
    points = [datagram for datagram in walk.datagrams[:500] if datagram[10] != IMU]
    assert "no IMU" in refusal(write_capture(tmp_path / "a.pcap", points))
    assert "snap length" in refusal(write_capture(tmp_path / "b.pcap", walk.datagrams[:500], snap_bytes=200))


def test_one_of_several_lidars_must_be_chosen_and_brings_its_own_imu(tmp_path, sparse, imu):
    messages = [*ROS1.cloud(sparse, ("ring", "<u4"), topic="/cloud_registered"), *ROS1.imu(imu / 2, "/mavros/imu")]
    for name, sign in (("a", 1), ("b", -1)):
        rows = imu * [1, sign, 1, 1, 1, 1, 1]
        messages += [*ROS1.custom(sparse, f"/livox/lidar_{name}"), *ROS1.imu(rows, f"/livox/imu_{name}")]
    path = write_bag(tmp_path / "walk.bag", messages)
    assert refusal(path).endswith("choose one with --lidar: /livox/lidar_a, /livox/lidar_b")
    assert "did you mean" in refusal(path, lidar="/livox/lidar_c")
    a, b = (inspected(path, f"/livox/lidar_{name}").readings for name in "ab")
    assert np.array_equal(a[:, 1], -b[:, 1])


def test_the_headers_clock_is_used_if_the_imu_is_on_it(tmp_path, sparse, imu):
    messages = [*ROS1.cloud(sparse, late_ns=10**18), *ROS1.imu(imu + np.eye(7)[0] * 1e9)]
    assert inspected(write_bag(tmp_path / "walk.bag", messages)).uses_header_clock


def test_gaps_and_a_clock_that_steps_back_are_reported(tmp_path, sparse, imu):
    rows = np.vstack([imu[:100], imu[200:], imu[:50]])
    found = inspected(write_bag(tmp_path / "walk.bag", [*ROS1.custom(sparse), *ROS1.imu(rows)]))
    assert "steps back by 2.5 s" in found.notes[0] and "a gap of 0.5 s after 0.5 s" in found.notes[1]
