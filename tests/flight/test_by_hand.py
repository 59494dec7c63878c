"""`nprim record` and `nprim calibrate`, on sockets of the loopback interface."""

import errno
import threading
import time
from contextlib import contextmanager
from itertools import cycle

import pytest

from nprim_flight.cli import lidar_stream
from nprim_flight.cli.calibrate import calibrate
from nprim_flight.cli.record import record
from nprim_flight.core.airframe import Airframe
from nprim_flight.drivers.livox.packets import IMU
from nprim_flight.drivers.livox.receiver import Receiver
from nprim_flight.drivers.px4.telemetry import ARMED_FLAG
from nprim_flight.log.recording import RecordingWriter
from nprim_models.errors import InputError, NprimError
from nprim_orchestrator.recordings.contents import ReadingLog, Readings
from nprim_orchestrator.recordings.formats import read_recording
from nprim_sim_workers.sitl.body import Body
from nprim_sim_workers.sitl.codec import NUMBERS
from nprim_sim_workers.sitl.lidar import LidarServer
from nprim_sim_workers.sitl.stand_in import StandIn, StandInOnWire
from nprim_sim_workers.sitl.wire import Wire, free_ports
from walk import along, carry, grove

STEP_S = 0.02  # between a walk's arrivals


@pytest.fixture(scope="module")
def walk():
    return carry(grove(), along([(0, 0), (1, 0)]))


@pytest.fixture
def server():
    server = LidarServer()
    with server.socket:
        yield server


@pytest.fixture
def aircraft(tmp_path, server):
    ports = dict(zip(("point_port", "imu_port"), free_ports(2), strict=True))
    ports["command_port"] = server.socket.getsockname()[1]
    lines = ["[lidar]", 'address = "127.0.0.1"', "tilt_deg = -30", *(f"{key} = {port}" for key, port in ports.items())]
    (path := tmp_path / "aircraft.toml").write_text("\n".join(lines) + "\n")
    return path


@contextmanager
def repeating(*steps):
    def run():
        while not stop.wait(STEP_S):
            for step in steps:
                step()

    stop, thread = threading.Event(), threading.Thread(target=run)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


def streaming(server, walk):
    def step():
        datagrams = next(arrivals)[1]
        server.serve([d for d in datagrams if d[10] != IMU], [d for d in datagrams if d[10] == IMU])

    arrivals = cycle(walk.arrivals)
    return step


def read(path):
    log = ReadingLog()
    return sum(len(found.rows) for found in read_recording(path, log) if isinstance(found, Readings)), log


def test_record_starts_the_lidar_ends_on_ctrl_c_and_never_overwrites(tmp_path, server, aircraft, walk, monkeypatch):
    def receive(receiver, now_s, real=Receiver.receive):
        if out.stat().st_size and not power_cut.exists():
            time.sleep(0.05)  # for the rest of that sync
            power_cut.write_bytes(out.read_bytes())
        elif power_cut.exists():
            raise KeyboardInterrupt
        return real(receiver, now_s)

    out, power_cut = tmp_path / "walks" / "walk.mcap", tmp_path / "cut.mcap"
    monkeypatch.setattr(Receiver, "receive", receive)
    with repeating(streaming(server, walk)):
        record(aircraft, out, float("inf"))
    (readings, log), (saved, cut_log) = read(out), read(power_cut)
    assert readings >= saved > 0 and not log.notes and "cut short" in next(iter(cut_log.notes))
    assert log.installation.ahead_L == pytest.approx((0.866, 0, 0.5), abs=1e-3)
    with pytest.raises(InputError, match="already exists"):
        record(aircraft, out, 1.0)
    assert read(out)[0] == readings


def test_record_says_that_the_disk_is_full(tmp_path, server, aircraft, walk, monkeypatch):
    def write(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(RecordingWriter, "write", write)
    with repeating(streaming(server, walk)), pytest.raises(NprimError, match="ends here: No space left"):
        record(aircraft, tmp_path / "walk.mcap", 0.2)


@pytest.mark.parametrize(
    "key, serves, cause", [("", False, "no lidar answers"), ('mode = "listen"', True, "only listened to")]
)
def test_record_names_why_nothing_came_and_leaves_no_file(
    tmp_path, server, aircraft, walk, monkeypatch, key, serves, cause
):
    monkeypatch.setattr(lidar_stream, "_MAX_WAIT_S", 0.2)
    aircraft.write_text(aircraft.read_text() + key)
    with repeating(*[streaming(server, walk)] * serves), pytest.raises(NprimError, match=cause):
        record(aircraft, tmp_path / "walk.mcap", 1.0)
    assert not (tmp_path / "walk.mcap").exists()


@pytest.mark.parametrize("is_armed, cause", [(False, "too little motion"), (True, "the aircraft is armed")])
def test_calibrate_hears_both_and_refuses_a_still_or_an_armed_aircraft(server, aircraft, walk, is_armed, cause):
    def step():
        autopilot.step(time.monotonic() - began_s, body)
        wire.carry(on_wire.exchange)

    aircraft.write_text(aircraft.read_text() + "[odometry]\n")  # whose bias is yet to be found
    wire, autopilot, body = Wire(), StandIn(Airframe(), {}, None), Body(Airframe(), 0.0, 0.0, 0.0)
    on_wire, began_s = StandInOnWire(autopilot), time.monotonic()
    wire.edits[NUMBERS["HEARTBEAT"]] = lambda beat: beat._replace(
        fields=beat.fields | {"base_mode": ARMED_FLAG * is_armed}
    )
    with wire.socket, repeating(step, streaming(server, walk)), pytest.raises(NprimError, match=cause):
        calibrate(aircraft, f"udpin://127.0.0.1:{wire.port}", 0.3)
    assert bool(server.destinations) != is_armed  # an armed aircraft's stream is left alone
