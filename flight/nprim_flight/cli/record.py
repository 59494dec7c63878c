"""`nprim record`: the lidar's datagrams, from its sockets to a file."""

import os
import time
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from rich.console import Console

from nprim_flight.cli.lidar_stream import POLL_S, load_aircraft, open_stream
from nprim_flight.drivers.livox.mount import mount_of
from nprim_flight.drivers.livox.packets import POINTS_PER_PACKET, POINTS_PER_S
from nprim_flight.drivers.livox.receiver import Receiver
from nprim_flight.log.recording import Installation, RecordingWriter
from nprim_models.errors import InputError, NprimError

_SYNC_EVERY_S = 0.5  # a power cut loses this much, and what the disk was behind by
_MAX_BEHIND = 120  # of those periods, which wait in memory for the disk: 180 MB
_PACKETS_PER_S = POINTS_PER_S / POINTS_PER_PACKET + 200  # with the IMU's
_MAX_LOST_SHARE = 0.05  # of the packets; the clocks and the ends of a short recording account for less

_Arrivals = list[tuple[float, list[bytes]]]  # Unix times, and the datagrams that had come by each


def record(aircraft_file: Path, out: Path, duration_s: float) -> None:
    """Record for this long after the first packets, or until Ctrl-C. It never replaces a file."""
    aircraft, lidar = load_aircraft(aircraft_file)
    bias_mps2 = aircraft.odometry.accelerometer_bias_mps2 if aircraft.odometry else None
    nose_L = tuple(mount_of(aircraft.sensor, lidar.yaw_deg)[0][0].tolist())
    with _new_file(out) as file:
        try:
            receiver = open_stream(lidar, starts=not (lidar.multicast or lidar.mode == "listen"))
        except KeyboardInterrupt:
            raise NprimError("interrupted before the lidar sent anything; no file was written") from None
        print(f"Recording to {out}. Ctrl-C ends it.", flush=True)
        writer = RecordingWriter(file, Installation(accelerometer_bias_mps2=bias_mps2, ahead_L=nose_L))
        packets, elapsed_s = _save(receiver, writer, duration_s)
        writer.finish()
    if (lost_share := 1 - packets / (_PACKETS_PER_S * max(elapsed_s, POLL_S))) > _MAX_LOST_SHARE and elapsed_s > 1:
        print(f"{lost_share:.0%} of the lidar's packets are missing; check its cable, and this computer's load.")
    print(f"Recorded {elapsed_s:.1f} s, {out.stat().st_size / 1e6:,.1f} MB. Next: nprim map {out} --out DIR")


@contextmanager
def _new_file(path: Path) -> Iterator[IO[bytes]]:
    """Create a file, and remove it again if nothing is written to it, so that the same command can be tried again."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        file = path.open("xb")
    except OSError as error:
        cause = "it already exists; choose another --out" if path.exists() else error.strerror
        raise InputError(f"cannot write to {path}: {cause}") from None
    try:
        with file:
            folder = os.open(path.parent, os.O_RDONLY)
            os.fsync(folder)  # or a power cut could lose the file's name
            os.close(folder)
            yield file
    except OSError as error:
        raise NprimError(f"the recording ends here: {error.strerror}; {path} holds what came before") from None
    finally:
        if path.exists() and not path.stat().st_size:
            path.unlink()


def _save(receiver: Receiver, writer: RecordingWriter, duration_s: float) -> tuple[int, float]:
    """Return the packets' number and the seconds. A thread writes them, as a sync can outlast a socket's buffer."""
    arrivals: _Arrivals = []
    writes: deque[Future[None]] = deque()
    began_s = heard_s = synced_s = now_s = time.monotonic()
    packets = 0
    with ThreadPoolExecutor(1) as disk, Console(stderr=True).status("") as status:
        with suppress(KeyboardInterrupt):
            while now_s - began_s < duration_s:
                time.sleep(POLL_S)
                if datagrams := receiver.receive(now_s := time.monotonic()):
                    arrivals.append((time.time(), datagrams))
                    packets, heard_s = packets + len(datagrams), now_s
                if now_s - synced_s < _SYNC_EVERY_S:
                    continue
                due, arrivals, synced_s = arrivals, [], now_s
                writes.append(disk.submit(_write, writer, due))
                while writes and (writes[0].done() or len(writes) > _MAX_BEHIND):
                    writes.popleft().result()
                silence = f"; the lidar has been silent for {now_s - heard_s:.0f} s" * (now_s - heard_s > 1)
                status.update(f"{now_s - began_s:.0f} s, {packets:,} packets{silence}")
        for write in (*writes, disk.submit(_write, writer, arrivals)):
            write.result()
    return packets, now_s - began_s


def _write(writer: RecordingWriter, arrivals: _Arrivals) -> None:
    for date_s, datagrams in arrivals:
        writer.write(date_s, datagrams)
    writer.sync()
