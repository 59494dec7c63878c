"""The tracks in a SITL flight's log, moved from PX4's frame and the computer's clock to the simulator's."""

from pathlib import Path

import numpy as np

from nprim_flight.core.airframe import POSITION_XYZ
from nprim_flight.log.reader import FlightLog
from nprim_flight.log.topics import TRACKS, UPDATE
from nprim_models.core.geometry import Array
from nprim_sim_workers.env.track_history import CENTRE, NO_HISTORY, TIME


def logged_tracks(log: Path, start_W: Array) -> Array:
    """Return the track history of a flight that was truly at `start_W` (3,) in the navigator's first cycle."""
    rows, first = [], None
    for topic, content in FlightLog(log).read(TRACKS, UPDATE):
        if topic == UPDATE:
            first = first or content
        else:
            rows += [
                [
                    content["time_s"],
                    one["id"],
                    *one["centre_W"],
                    *one["velocity_W"],
                    one["radius_m"],
                    one["half_height_m"],
                ]
                for one in content["tracks"]
            ]
    if not (rows and first):
        return NO_HISTORY
    table = np.array(rows)
    table[:, TIME] -= first["time_s"]
    table[:, CENTRE] += start_W - np.array(first["state"])[POSITION_XYZ]
    return table
