import binascii
import math
import socket
import struct
import threading
import zlib
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, strategies

from nprim_flight.core.airframe import level_state
from nprim_flight.drivers.livox import commands
from nprim_flight.drivers.livox.mount import Lidar
from nprim_flight.drivers.livox.packets import (
    LAYOUTS,
    MILLIMETRES,
    decode_imu,
    decode_points,
    encode_packets,
    parse_packets,
)
from nprim_flight.drivers.livox.receiver import Receiver
from nprim_flight.estimation.deskewing import ScanAssembler
from nprim_models.core.geometry import attitude, matrix_of
from nprim_models.errors import NprimError
from nprim_models.scan import Sensor
from nprim_sim_workers.sensors.mid360_pattern import pattern
from nprim_sim_workers.sitl.body import Body
from nprim_sim_workers.sitl.lidar import SitlLidar
from nprim_sim_workers.sitl.wire import free_ports
from nprim_sim_workers.worlds.ray_caster import cast
from nprim_sim_workers.worlds.world import World
from rigs import VEHICLE, rngs

SENSOR = Sensor(kind="mid360", mount_tilt_deg=-20, mount_position_m=(0.05, 0.0, 0.08))
TRUNKS = World(cylinders=np.array([[3.0, 1.5, 0.4, 9], [1.0, -2.0, 0.3, 9]]))
PACKET_S = 96 / 200_000


def by_the_manual(kind, data, count, stamp_ns=5_000_000_000, interval=4750):
    """Field by field at the offsets that Livox documents, and not through our own encoder."""
    packet = bytearray(36) + data
    for layout, offset, value in (
        ("<H", 1, len(packet)),
        ("<H", 3, interval),
        ("<H", 5, count),
        ("B", 10, kind),
        ("<Q", 28, stamp_ns),
    ):
        struct.pack_into(layout, packet, offset, value)
    struct.pack_into("<I", packet, 24, zlib.crc32(packet[28:]))
    return bytes(packet)


@pytest.mark.parametrize(
    ("kind", "point"),
    [
        (1, struct.pack("<iiiBB", 0, -2000, 2000, 9, 0)),
        (2, struct.pack("<hhhBB", 0, -200, 200, 9, 0)),
        (3, struct.pack("<IHHBB", 2828, 4500, 27000, 9, 0)),
    ],
)
def test_each_kind_of_point_decodes_with_its_own_time(kind, point):
    points, times_s = decode_points(parse_packets([by_the_manual(kind, point * 96, 96)]))
    assert np.allclose(points, [(0, -2, 2)] * 96, atol=1e-3)
    assert np.allclose(times_s, 5 + 5e-6 * np.arange(96), rtol=0, atol=1e-9)


def test_misses_and_low_confidence_points_are_dropped_and_medium_ones_kept():
    tags = [0, 0b01, 0b0100, 0b010000, 0b11000000, 0b10, 0b1000, 0b100000]
    data = b"".join(struct.pack("<iiiBB", 1000 * (i + 1), 0, 0, 9, tag) for i, tag in enumerate(tags)) + bytes(14)
    assert decode_points(parse_packets([by_the_manual(1, data, 9)]))[0][:, 0].tolist() == [1, 2, 3, 4, 5]


def test_the_accelerometer_follows_the_gyroscope():
    packets = parse_packets([by_the_manual(0, struct.pack("<6f", 7, 8, 9, 0, 0.5, 1), 1)])
    assert decode_imu(packets).tolist() == [[[7, 8, 9], [0, 0.5, 1]]]


def test_a_point_packet_whose_crc_is_zero_is_read_as_real_units_send_it():
    datagram = Path(__file__).with_name("mid360_point_packet_crc0.bin").read_bytes()
    assert datagram[24:28] == bytes(4)
    assert np.allclose(decode_points(parse_packets([datagram]))[0], [(3, 0, 0.5)] * 96)
    assert not parse_packets([datagram[:-14], datagram + bytes(14), b""])


def test_the_simulated_lidar_spins_up_and_then_sends_as_a_real_one_does():
    lidar, body = SitlLidar(TRUNKS, SENSOR, 0.15, np.random.default_rng(0)), Body(VEHICLE.airframe, 0.0, 0.0, 0.0)
    lidar.spinning_from_s = 1.0
    points, inertial = zip(*(lidar.step(0.005 * step, body) for step in range(1, 400)), strict=True)
    first = next(filter(None, points))
    assert not any(points[:235]) and 96 * len(first) == pytest.approx(40_000, rel=0.05)
    assert {packet[24:28] for packet in first} == {bytes(4)}
    imu = [packet for packets in inertial for packet in packets]
    assert all(struct.unpack_from("<I", packet, 24) == (zlib.crc32(packet[28:]),) for packet in imu)
    periods_s = np.diff(parse_packets(imu).stamps_s)
    assert 0.003 < periods_s.min() < 0.004 and 0.006 < periods_s.max() < 0.007


@given(strategies.integers(24 * 8, 1380 * 8 - 1))
def test_a_flipped_bit_in_the_time_or_the_data_is_noticed(bit):
    packet = bytearray(by_the_manual(1, bytes(range(14)) * 96, 96))
    assert parse_packets([bytes(packet)])
    packet[bit // 8] ^= 1 << bit % 8
    assert not parse_packets([bytes(packet)])


def test_the_start_request_is_framed_as_documented():
    request = commands.start_request(7, "192.168.1.50", 56301, 56401)
    assert struct.unpack_from("<BBHIHBB", request) == (0xAA, 0, len(request), 7, 0x0100, 0, 0)
    assert binascii.crc_hqx(b"123456789", 0xFFFF) == 0x29B1  # the check value of CRC-16/CCITT-FALSE
    assert struct.unpack_from("<HI", request, 18) == (binascii.crc_hqx(request[:18], 0xFFFF), zlib.crc32(request[24:]))
    assert struct.pack("<HH4BHH", 0x0006, 8, 192, 168, 1, 50, 56301, 56300) in request
    assert request.endswith(struct.pack("<HHB", 0x001A, 1, 1))


def state_at(time_s):
    """At 4 m/s, turning by 90 degrees in half a second, and leaning."""
    state = level_state((4 * time_s - 1, 0.0, 3.0), 0.0, (4.0, 0.0, 0.0))
    state[6:10] = attitude((math.sin(0.3), 0.0, math.cos(0.3)), math.pi * time_s)
    return state


def packet_number(number, clock_s, yaw_deg=0.0):
    state, rays = state_at((number + 0.5) * PACKET_S), pattern(96 * number, 96)
    R_WS, p_WS = SENSOR.pose(matrix_of(state[6:]), state[:3])
    R_SL = matrix_of(np.array(attitude((0.0, 0.0, 1.0), math.radians(yaw_deg))))
    ranges_m = np.nan_to_num(cast(TRUNKS, p_WS, rays @ (R_WS @ R_SL).T, 20.0), posinf=0.0)
    ranges_m[0] = 0.11  # an arm
    records = np.zeros(96, LAYOUTS[MILLIMETRES])
    records["xyz"] = np.rint(1000 * rays * ranges_m[:, None])
    stamp_ns = round(1e9 * (clock_s + number * PACKET_S))
    return encode_packets(MILLIMETRES, np.array([stamp_ns]), np.array([number]), records[None])[0]


def scans_of(meddle=lambda batch, _: batch, clock_s=lambda _: 77.0, yaw_deg=0.0):
    assembler, scans, fired = ScanAssembler(SENSOR, yaw_deg, 0.15), [], 0
    for step in range(1, 141):
        time_s = 0.005 * step
        first, fired = fired, int(time_s / PACKET_S)
        assembler.add_packets(
            time_s, meddle([packet_number(n, clock_s(time_s), yaw_deg) for n in range(first, fired)], time_s)
        )
        if step % 2:
            assembler.add_pose(time_s, state_at(time_s))
        scans += filter(None, [assembler.scan()])
    return scans, assembler


def worst_error_m(scans):
    return max(np.abs(TRUNKS.clearance_m(scan.points_W)).max() for scan in scans)


@pytest.mark.parametrize(("clock_s", "yaw_deg"), [(77.0, 0.0), (1.8e9, 90.0)])
def test_trunks_stay_put_while_the_aircraft_races_and_turns_and_its_arms_are_not_seen(clock_s, yaw_deg):
    scans, _ = scans_of(clock_s=lambda _: clock_s, yaw_deg=yaw_deg)
    assert len(scans) >= 6 and min(len(scan.points_W) for scan in scans) > 1000
    assert worst_error_m(scans) < 0.015


def test_an_attitude_that_changes_its_quaternions_sign_is_the_same_attitude(monkeypatch):
    clean, plain_state_at = scans_of()[0], state_at

    def flipping(time_s):
        state = plain_state_at(time_s)
        state[6:10] *= (-1) ** round(100 * time_s - 0.5)
        return state

    monkeypatch.setitem(globals(), "state_at", flipping)
    for one, other in zip(clean, scans_of()[0], strict=True):
        np.testing.assert_allclose(one.points_S, other.points_S, atol=1e-6)


def test_reordered_and_repeated_packets_change_nothing():
    for clean, meddled in zip(scans_of()[0], scans_of(lambda batch, _: batch[::-1] + batch)[0], strict=True):
        assert np.array_equal(clean.points_S, meddled.points_S)


def test_a_few_lost_packets_are_borne_and_many_give_no_scan():
    assert len(scans_of(lambda batch, _: batch[1:])[0]) >= 6
    assert scans_of(lambda batch, _: batch[::2])[0] == []


@pytest.mark.parametrize("step_s", [-50.0, 0.2, 1e9])
def test_a_step_in_the_lidars_clock_misplaces_no_point(step_s):
    scans, _ = scans_of(clock_s=lambda time_s: 77.0 + step_s * (time_s > 0.25))
    assert scans[-1].time_s > 0.55 and worst_error_m(scans) < 0.015


def test_one_packet_from_the_future_does_not_move_the_clock():
    scans, assembler = scans_of(lambda batch, time_s: batch + [packet_number(0, 9e5)] * (time_s > 0.1))
    assert len(scans) >= 6 and worst_error_m(scans) < 0.015 and assembler.health.packets[2] > 100


well_formed = strategies.tuples(strategies.sampled_from(range(4)), strategies.integers(0, 97), rngs).flatmap(
    lambda drawn: strategies.builds(
        by_the_manual,
        strategies.just(drawn[0]),
        strategies.just(drawn[2].bytes(drawn[1] * LAYOUTS[drawn[0]].itemsize)),
        strategies.just(drawn[1]),
        strategies.integers(0, 2**64 - 1) | strategies.integers(77 * 10**9, 78 * 10**9),
        strategies.integers(0, 2**16 - 1),
    )
)
cut = strategies.tuples(well_formed, strategies.integers(0, 1400)).map(lambda pair: pair[0][: pair[1]])
SOUND = [packet_number(number, 77.0) for number in range(420)]


@pytest.mark.filterwarnings("error")
@given(strategies.lists(strategies.binary(max_size=1500) | well_formed | cut, max_size=30), rngs)
def test_no_packet_raises_out_of_the_reader(hostile, rng):
    assembler, moments = ScanAssembler(SENSOR, 0.0, 0.15), rng.integers(1, 21, len(hostile))
    for step in range(1, 21):
        time_s = step * 21 * PACKET_S
        chosen = [packet for packet, moment in zip(hostile, moments, strict=True) if moment == step]
        assembler.add_packets(time_s, SOUND[21 * (step - 1) : 21 * step] + chosen)
        assembler.add_pose(time_s, state_at(time_s))
        if scan := assembler.scan():
            assert np.isfinite(scan.points_S).all()
    assert np.isfinite(assembler.health.mount.up_B or 0).all()
    assert all(commands.unframe(packet, commands.ANSWER) is None for packet in hostile)


@pytest.fixture
def device():
    with socket.socket(type=socket.SOCK_DGRAM) as device:
        device.bind(("127.0.0.1", 0))
        device.settimeout(20)
        yield device


def lidar_at(device, **changes):
    ports = dict(zip(("point_port", "imu_port"), free_ports(2), strict=True))
    return Lidar(address="127.0.0.1", tilt_deg=-20, command_port=device.getsockname()[1], **ports, **changes)


def heard(receiver):
    for _ in range(2000):
        if datagrams := receiver.receive(0.0):
            return datagrams
        threading.Event().wait(0.005)


def answer(device, code):
    _, sender = device.recvfrom(2048)
    device.sendto(commands.frame(0, commands.ANSWER, struct.pack("<BH", code, 0x1A)), sender)


def test_a_refused_setting_is_named(device):
    receiver = Receiver(lidar_at(device))
    receiver.start_stream()
    receiver.receive(0.0)
    answer(device, 0x20)
    with pytest.raises(NprimError, match="refused setting 0x001a"):
        heard(receiver)


def test_a_lidar_that_is_still_booting_is_asked_until_it_accepts(device):
    receiver = Receiver(lidar_at(device))
    receiver.start_stream()
    for second in range(8):
        receiver.receive(second)
        device.recv(2048)
    for second, code in ((8, 0x02), (9, 0x00)):  # not now, and done
        assert not receiver.status.has_answered
        receiver.receive(second)
        answer(device, code)
        receiver.receive(second + 0.5)
    assert receiver.status.has_answered


def test_two_listeners_share_a_multicast_stream_and_send_nothing(device):
    lidar = lidar_at(device, multicast="224.1.1.5")
    listeners = [Receiver(lidar), Receiver(lidar)]
    device.setsockopt(socket.IPPROTO_IP, socket.IP_MULTICAST_IF, socket.inet_aton("127.0.0.1"))
    device.setsockopt(socket.IPPROTO_IP, socket.IP_MULTICAST_TTL, 0)
    device.sendto(b"points", ("224.1.1.5", lidar.point_port))
    assert [heard(listener) for listener in listeners] == [[b"points"]] * 2
    device.setblocking(False)
    with pytest.raises(BlockingIOError):
        device.recv(1)


def test_a_unicast_port_is_not_taken_from_its_owner_and_strangers_are_ignored(device):
    lidar = lidar_at(device)
    owner = Receiver(lidar)
    with pytest.raises(NprimError, match="multicast"):
        Receiver(lidar)
    with socket.socket(type=socket.SOCK_DGRAM) as stranger:
        stranger.bind(("127.0.0.2", 0))
        stranger.sendto(b"other", ("127.0.0.1", lidar.point_port))
    device.sendto(b"points", ("127.0.0.1", lidar.point_port))
    assert heard(owner) == [b"points"] and owner.status.other_sender == "127.0.0.2"
