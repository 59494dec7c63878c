"""The figures of docs/mapping.md, from simulated walks. The walks come from the tests, so run it as:

PYTHONPATH=tests python examples/studies/mapping.py
"""

import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from nprim_orchestrator.maps.mapping import build_map
from nprim_orchestrator.recordings.inspection import inspect
from nprim_orchestrator.recordings.ros_messages import RosMessage, decode_livox
from nprim_sim_workers.worlds.scripted_movers import Mover, packed
from recording_files import CUSTOM, Messages, published
from walk import along, calibrated, carry, grove, turned_by_hand, write_recording

CALIBRATIONS = 20
WALKS = 5
ROUTE = [(-16, 0), (16, 0), (-16, 0.5)]  # 64 m, out and back
PASSERS_BY = [  # they come from beyond the lidar's reach, or are out of it when they stop
    Mover(radius_m=0.25, height_m=1.75, path=[[0, *start, 0], [52, *end, 0]])
    for start, end in [((30, 1.4), (-52, 1.4)), ((5, -15), (10, 50)), ((-46, -9), (22, -40)), ((-9, 32), (-5, -33))]
]
OFF_SURFACE_M = 0.2  # from anything that stands still, for a point to count as a trail


def calibrations() -> None:
    angles_deg, biases_mps2, delays_s, stated_mps2 = [], [], [], []
    for seed in range(CALIBRATIONS):
        rng = np.random.default_rng(seed)
        tilt, roll, yaw, delay_s = rng.uniform(-35, 5), rng.normal(0, 1), rng.uniform(-170, 170), rng.uniform(0, 0.05)
        R_BL = Rotation.from_euler("YXZ", [-tilt, roll, yaw], degrees=True).as_matrix()
        walk = carry(grove(seed), turned_by_hand(seed), seed, R_BL=R_BL)
        found = calibrated(walk, delay_s, seed=seed).result()
        angles_deg.append(np.subtract(found[:3], (tilt, roll, yaw)))
        biases_mps2.append(found.force_bias_mps2 - walk.upright_bias_mps2)
        stated_mps2.append(found.force_bias_deviation_mps2)
        delays_s.append(found.delay_s - delay_s)
    for name, errors in [("tilt, roll, yaw (deg)", angles_deg), ("bias (m/s^2)", biases_mps2), ("delay (s)", delays_s)]:
        print(f"{name}: RMS {np.sqrt(np.mean(np.square(errors), axis=0)).round(4)}, worst {np.abs(errors).max():.4f}")
    print(f"stated deviation of the bias: {np.mean(stated_mps2, axis=0).round(4)}")


def maps(folder: Path) -> None:
    for seed in range(WALKS):
        walk = carry(replace(still := grove(seed), movers=packed(PASSERS_BY)), along(ROUTE), seed)
        for is_calibrated in (True, False):
            path = write_recording(folder / "walk.mcap", walk, is_calibrated)
            began_s = time.process_time()
            site = build_map(inspect(path, None, None, lambda _: None), lambda _: None)
            share = (time.process_time() - began_s) / np.ptp(site.times_s)
            true_W = walk.lidar_poses(site.times_s)[1]
            path_m = np.sqrt(np.mean(np.sum((site.positions_W + true_W[0] - true_W) ** 2, axis=1)))
            errors_m = np.abs(still.clearance_m(site.points_W + true_W[0]))
            print(
                f"seed {seed}, calibrated {is_calibrated}: trajectory {path_m:.3f} m RMS; {len(errors_m):,} points, "
                f"95 % within {np.quantile(errors_m, 0.95):.3f} m, {(errors_m > OFF_SURFACE_M).sum()} off a surface; "
                f"{share:.3f} CPU seconds and {path.stat().st_size / 1e6 / np.ptp(site.times_s):.2f} MB a second"
            )
            path.unlink()


def livox_message() -> None:
    ros, clouds = Messages(), published(carry(grove(), along(ROUTE)[:60]).datagrams)[0]
    topic, _, _, data = next(ros.custom(clouds))
    for name, decode in [
        ("ours", lambda: decode_livox(RosMessage(topic, CUSTOM, False, data))),
        ("rosbags", lambda: ros.store.deserialize_cdr(data, CUSTOM)),
    ]:
        decode()
        began_s = time.process_time()
        for _ in range(10):
            decode()
        print(f"a CustomMsg of {len(clouds[0][0]):,} points, {name}: {100 * (time.process_time() - began_s):.2f} ms")


if __name__ == "__main__":
    calibrations()
    with tempfile.TemporaryDirectory() as temporary:
        maps(Path(temporary))
    livox_message()
