"""What `record` and `calibrate` share: the aircraft's file, and the wait for its lidar's packets."""

import time
from pathlib import Path

from nprim_flight.drivers.livox.mount import Lidar
from nprim_flight.drivers.livox.packets import IMU, parse_packets
from nprim_flight.drivers.livox.receiver import LidarNetwork, Receiver
from nprim_flight.missions.aircraft import Aircraft
from nprim_models.core.config_files import read_toml
from nprim_models.core.settings import parse
from nprim_models.errors import InputError, NprimError

POLL_S = 0.01  # Linux's default socket buffer holds 90 ms of the lidar's packets
_MAX_WAIT_S = 25.0  # a Mid-360 takes up to 10 s to spin up, and some more to boot


def load_aircraft(file: Path) -> tuple[Aircraft, Lidar]:
    """Read an aircraft and its lidar. What `nprim calibrate` is yet to find may be missing."""
    values = read_toml(file)
    if isinstance(odometry := values.get("odometry"), dict) and "accelerometer_bias_mps2" not in odometry:
        del values["odometry"]
    aircraft = parse(Aircraft, values, str(file))
    if not (aircraft.lidar and aircraft.lidar.address):
        raise InputError(f"{file}: lidar.address is missing")
    return aircraft, aircraft.lidar


def open_stream(lidar: Lidar, starts: bool) -> Receiver:
    """Start the lidar if asked to, and wait until both its points and its IMU readings come."""
    receiver, began_s, has_datagrams, are_imu = Receiver(lidar), time.monotonic(), False, set[bool]()
    if starts:
        receiver.start_stream()
    print(f"Waiting for the lidar at {lidar.address}; its motor takes up to 10 s to spin up.", flush=True)
    while are_imu != {True, False}:
        if time.monotonic() - began_s > _MAX_WAIT_S:
            raise NprimError(_why_incomplete(are_imu) if has_datagrams else _why_silent(lidar, receiver.status))
        time.sleep(POLL_S)
        if datagrams := receiver.receive(time.monotonic()):
            has_datagrams = True
            are_imu.update((parse_packets(datagrams).headers["kind"] == IMU).tolist())
    return receiver


def _why_incomplete(are_imu: set[bool]) -> str:
    if not are_imu:
        return "what the lidar sends are not a Mid-360's packets; check its model, and lidar.address"
    if True in are_imu:
        return "the lidar sends IMU readings but no points; check its power, and lidar.point_port"
    return "the lidar sends points but no IMU readings; turn its IMU stream on, and check lidar.imu_port"


def _why_silent(lidar: Lidar, network: LidarNetwork) -> str:
    if network.other_sender:
        return f"packets come from {network.other_sender}, and none from {lidar.address}; correct lidar.address"
    if network.has_answered:
        return "the lidar answers but sends nothing; check its power, and this computer's firewall"
    if network.is_asked:
        return f"no lidar answers at {lidar.address}; check its power and cable, and lidar.address"
    key = "mode" if lidar.mode == "listen" else "multicast"
    return f"the lidar is silent, and with lidar.{key} it is only listened to; start its odometry, or remove that key"
