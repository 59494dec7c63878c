"""The field guide's day: record a walk, map it, rehearse a plan in that map, and fly it with an operator."""

import json
import math
import signal
import time

import numpy as np
import pytest
import tomli_w

from command_line import nprim, rows, running
from nprim_flight.drivers.livox.packets import IMU
from nprim_flight.drivers.px4.frames import EARTH_RADIUS_M
from nprim_flight.log.reader import FlightLog
from nprim_flight.log.topics import CONTROL
from nprim_sim_workers.sitl.lidar import MULTICAST_GROUP, LidarServer
from nprim_sim_workers.sitl.wire import free_ports
from nprim_sim_workers.worlds.world import World
from walk import SENSOR, along, carry, grove

pytestmark = pytest.mark.alone
HOME_DEG = (46.5, 7.5)
START_X, GOAL_EAST_M = -8.0, 16.0
TRUNK = (0.0, 0.0, 0.3, 7.0)  # between the start and the goal, so that a straight flight would hit it
SITE = World(cylinders=np.vstack([grove().cylinders, TRUNK]))
WALK = [(START_X, 0), (-2, 0), (0, 1.2), (2, 0), (5, 0)]
TRUE_SITE = f"""
start = [{START_X}, 0, 2]
goal = [0, 5, 2]
generator = {{ name = "true_site:site" }}
"""


def record(folder, walk):
    """Stream a walk to `nprim record`. Returns the keys of the aircraft that was carried."""
    server = LidarServer()
    ports = dict(zip(("point_port", "imu_port"), free_ports(2), strict=True))
    lidar = {"address": "127.0.0.1", "command_port": server.socket.getsockname()[1], **ports}
    lidar |= {"tilt_deg": SENSOR.mount_tilt_deg, "position_m": SENSOR.mount_position_m}
    aircraft = {"radius_m": 0.25, "thrust_to_weight": 2.5, "lidar": lidar}
    (folder / "aircraft.toml").write_text(tomli_w.dumps(aircraft), encoding="utf-8")
    with server.socket, running("record --aircraft aircraft.toml --out walk.mcap", folder) as process:
        while len(server.destinations) < 2:
            assert process.poll() is None, process.stderr.read()
            server.serve([], [])
            time.sleep(0.01)
        for _, datagrams in walk.arrivals:
            server.serve([d for d in datagrams if d[10] != IMU], [d for d in datagrams if d[10] == IMU])
            time.sleep(0.005)
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 0, process.stderr.read()
    return aircraft


def plan():
    east_deg = math.degrees(GOAL_EAST_M / EARTH_RADIUS_M / math.cos(math.radians(HOME_DEG[0])))
    place = [0, 0, 0, None, HOME_DEG[0], HOME_DEG[1] + east_deg]
    items = [
        {"type": "SimpleItem", "command": 16, "frame": 10, "params": [*place, 2]},  # 2 m above the terrain
        {"type": "SimpleItem", "command": 21, "frame": 3, "params": [*place, 0]},
    ]
    mission = {"items": items, "hoverSpeed": 2.5, "plannedHomePosition": [*HOME_DEG, 900]}
    return json.dumps({"fileType": "Plan", "version": 1, "mission": mission})


@pytest.mark.slow
def test_a_site_is_walked_mapped_rehearsed_and_flown_with_a_pause_and_a_return(tmp_path):
    walk = carry(SITE, along(WALK, speed_mps=1.5))
    aircraft = record(tmp_path, walk)
    nprim("map walk.mcap --out site", tmp_path)
    poses = np.loadtxt(tmp_path / "site/trajectory.tum")
    true = walk.lidar_poses(poses[:, 0])[1]
    assert np.abs(poses[:, 1:4] - (true - true[0])).max() < 0.2  # with no calibration

    aircraft["lidar"]["multicast"] = MULTICAST_GROUP
    aircraft["odometry"] = {"accelerometer_bias_mps2": [0, 0, 0]}
    (tmp_path / "aircraft.toml").write_text(tomli_w.dumps(aircraft), encoding="utf-8")
    (tmp_path / "site.plan").write_text(plan(), encoding="utf-8")
    flying = "sitl --mission site.plan --aircraft aircraft.toml"
    nprim(f"{flying} --scenario site/scenario.toml --out rehearsal", tmp_path)
    (rehearsal,) = rows(tmp_path / "rehearsal")
    assert (rehearsal["outcome"], rehearsal["ended"], rehearsal["pose"]) == ("success", "landed", "lidar"), rehearsal

    generator = f"import nprim\n\ndef site(rng, stops):\n    return nprim.World(cylinders={SITE.cylinders.tolist()})\n"
    (tmp_path / "true_site.py").write_text(generator, encoding="utf-8")
    (tmp_path / "true.toml").write_text(TRUE_SITE, encoding="utf-8")
    nprim(f"{flying} --scenario true.toml --acts 1.5:pause,3:resume,3:return --out flight", tmp_path)
    (flight,) = rows(tmp_path / "flight")
    assert (flight["accepted_acts"], flight["ended"]) == ("pause,resume,return", "landed"), flight
    assert flight["detail"] == "the operator chose to return" and float(flight["from_take_off_m"]) < 2
    phases = [control["phase"] for _, control in FlightLog(tmp_path / "flight" / flight["log"]).read(CONTROL)]
    assert float(flight["length_m"]) > 10 and "resuming" in phases
