"""Usage: fit_px4_model.py LOG.mcap...

Fits the two free constants of the native model of PX4 to logs from `nprim sitl --px4`. The logged setpoints drive the
model for two seconds at a time, from the logged state, and the table shows how far it ends up from what PX4 did.
"""

import sys
from itertools import product
from pathlib import Path

import numpy as np

from nprim_flight.core.airframe import ATTITUDE, Airframe
from nprim_flight.drivers.px4.gains import Px4Gains
from nprim_flight.log.reader import FlightLog
from nprim_flight.log.topics import CONTROL
from nprim_models.core.geometry import matrix_of
from nprim_sim_workers.core.time_step import STEP_S
from nprim_sim_workers.sitl.body import Body
from nprim_sim_workers.sitl.stand_in import setpoint_from
from nprim_sim_workers.vehicle.px4_model import Px4Model

WINDOW = 200  # setpoints: two seconds of the log at 100 Hz


def errors(window, rate_gain_per_s, delay_steps):
    """Yields the error in tilt (rad) and in position (m) at each logged state."""
    body = Body(Airframe(), 0.0, 0.0, 0.0)
    body.state, time_s = np.array(window[0]["state"]), window[0]["time_s"] - window[0]["odometry_age_s"]
    model, sent = Px4Model(Airframe(), Px4Gains(), body.state, rate_gain_per_s, delay_steps), 0
    setpoints = [setpoint_from(record["sent"]) for record in window]
    for record in window:
        while time_s + STEP_S / 2 < record["time_s"] - record["odometry_age_s"]:
            while sent + 1 < len(window) and window[sent + 1]["time_s"] <= time_s:
                sent += 1
            body.step(model.command(body.state, setpoints[sent]), np.zeros(3))
            time_s += STEP_S
        logged = np.array(record["state"])
        tilt = matrix_of(logged[ATTITUDE:])[:, 2] - matrix_of(body.state[ATTITUDE:])[:, 2]
        yield np.linalg.norm(tilt), np.linalg.norm(logged[:3] - body.state[:3])


windows = []
for name in sys.argv[1:]:
    records = [record for _, record in FlightLog(Path(name)).read(CONTROL) if record["phase"] == "navigating"]
    windows += [records[first : first + WINDOW] for first in range(50, len(records) - WINDOW, WINDOW)]

print("rate gain /s  delay steps  tilt RMS deg  position RMS m")
for gain, steps in product((15.0, 20.0, 25.0, 30.0, 40.0), (0, 1, 2, 3)):
    tilt_rad, position_m = np.sqrt(np.mean([np.square(e) for one in windows for e in errors(one, gain, steps)], axis=0))
    print(f"{gain:12.0f} {steps:12d} {np.degrees(tilt_rad):13.2f} {position_m:15.3f}")
