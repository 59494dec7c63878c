"""Usage: fit_px4_model.py DIR...

Compares the native model of PX4 with flights of `nprim sitl --px4 PATH --traces`, and measures the errors of PX4's
estimate and the delays of its link, which the `field` preset holds.
"""

import sys
from pathlib import Path

import h5py
import numpy as np
from scipy.spatial.transform import Rotation, Slerp

from nprim_flight.core.airframe import ATTITUDE, ATTITUDE_WXYZ
from nprim_flight.log.reader import FlightLog
from nprim_flight.log.topics import CONTROL, UPDATE
from nprim_models.core.geometry import matrix_of, wrap_angle, yaw_of
from nprim_orchestrator.stores.results import open_results
from nprim_sim_workers.core.time_step import STEP_S
from nprim_sim_workers.sitl.body import Body
from nprim_sim_workers.sitl.stand_in import setpoint_from
from nprim_sim_workers.vehicle.px4_model import Px4Model

SETTLING = 60  # records, in which PX4 changes over to the chosen kind of setpoint
PERIOD_S = 0.01  # between the log's records


def model_errors(vehicle, records):
    """Drive the model with a flight's attitude setpoints. Yields its errors in tilt and heading, in radians."""
    body, time_s = Body(vehicle.airframe, 0.0, 0.0, 0.0), records[0]["time_s"] - records[0]["odometry_age_s"]
    body.state = np.array(records[0]["state"])
    body.rest_m = -np.inf  # nothing corrects its position, so it must not meet the floor
    model, sent = Px4Model(vehicle.airframe, vehicle.px4, body.state), 0
    setpoints = [setpoint_from(record["sent"]) for record in records]
    for record in records:
        while time_s + STEP_S / 2 < record["time_s"] - record["odometry_age_s"]:
            while sent + 1 < len(records) and records[sent + 1]["time_s"] <= time_s:
                sent += 1
            body.step(model.command(body.state, setpoints[sent]), np.array(vehicle.conditions.wind_mps))
            time_s += STEP_S
        logged, modelled = np.array(record["state"])[ATTITUDE:], body.state[ATTITUDE:]
        tilt_rad = np.linalg.norm(matrix_of(logged)[:, 2] - matrix_of(modelled)[:, 2])
        yield tilt_rad, wrap_angle(yaw_of(logged) - yaw_of(modelled))


def estimate_errors(records, began_s, trace):
    """(n, 9): PX4's position, velocity and attitude less the true ones. The position's error starts from zero."""
    times_s = np.array([record["time_s"] - record["odometry_age_s"] - began_s for record in records])
    is_traced = (times_s >= 0) & (times_s <= trace["time_s"][-1])
    times_s, states = times_s[is_traced], np.array([record["state"] for record in records])[is_traced]
    true = np.hstack([trace["position_m"], trace["velocity_mps"]])
    errors = states[:, :ATTITUDE] - np.column_stack([np.interp(times_s, trace["time_s"], part) for part in true.T])
    errors[:, :3] -= errors[0, :3]
    true_attitudes = Slerp(trace["time_s"], Rotation.from_quat(trace["attitude_wxyz"], scalar_first=True))(times_s)
    turns = Rotation.from_quat(states[:, ATTITUDE_WXYZ], scalar_first=True) * true_attitudes.inv()
    return np.hstack([errors, turns.as_rotvec(degrees=True)])


def rms(values):
    return float(np.sqrt(np.mean(np.square(values))))


def gauss_markov_time_s(flights, columns, lag_s=0.5):
    """The correlation time of the process that has these errors' size, and their change over this lag."""
    lag = round(lag_s / PERIOD_S)
    change = rms(np.vstack([errors[lag:, columns] - errors[:-lag, columns] for errors in flights]))
    correlation = 1 - change**2 / (2 * rms(np.vstack(flights)[:, columns]) ** 2)
    return -lag_s / np.log(max(correlation, 1e-3))


replayed, flights, ages_s = [], [], []
for folder in map(Path, sys.argv[1:]):
    with open_results(folder, create=False) as store:
        rows = [(trial, row) for trial in store.trials() for row in store.rows(trial) if row["replans"]]
    for trial, row in rows:
        log = FlightLog(folder / row["log"])
        records = [record for _, record in log.read(CONTROL) if record["phase"] == "navigating"]
        ages_s += [record["odometry_age_s"] for record in records]
        replayed += model_errors(trial.vehicle, records[SETTLING:])
        with h5py.File(folder / row["trace"]) as file:
            trace = {name: values[:] for name, values in file.items()}
        # The trace begins at the first update, to within a few steps. Of those, the attitudes show which it was.
        began_s = next(log.read(UPDATE))[1]["time_s"]
        shifted = (estimate_errors(records, began_s + shift_s, trace) for shift_s in np.arange(-0.02, 0.02, 0.001))
        flights.append(min(shifted, key=lambda errors: rms(errors[:, 6:8])))

tilt_deg, heading_deg = (np.degrees(rms(part)) for part in np.transpose(replayed))
print(f"On the logged setpoints, the model is {tilt_deg:.2f} deg off in tilt and {heading_deg:.2f} in heading (RMS).")
print(f"PX4's estimate in {len(flights)} flights:")
for first, name in ((0, "position_m"), (3, "velocity_mps"), (6, "attitude_deg")):
    horizontal, vertical = (rms(np.vstack(flights)[:, part]) for part in (slice(first, first + 2), first + 2))
    time_s = gauss_markov_time_s(flights, slice(first, first + 2))
    print(f"  {name} = [{horizontal:.3f}, {vertical:.3f}], with a correlation time of {time_s:.1f} s")
print(
    "Odometry is {:.1f} ms old at least, {:.1f} on average, and {:.1f} in 1 % of cycles.".format(
        *1e3 * np.array([np.percentile(ages_s, 1), np.mean(ages_s), np.percentile(ages_s, 99)])
    )
)
