"""Signs that a recording's units or clocks make no sense. Each refusal follows the name of the source."""

import numpy as np

from nprim_flight.core.airframe import GRAVITY_MPS2
from nprim_models.core.geometry import Array
from nprim_models.errors import InputError
from nprim_orchestrator.recordings.point_clouds import LONGEST_CLOUD_S

START, END, COUNT, RANGE, TO_HEADER = range(5)  # the columns of a summary of clouds: a row for each
SHORTEST_S = 1.0  # of a recording
STEP_S = 1.0  # a clock that moves by more than this between two readings has stepped, or readings are missing

_FARTHEST_M = 100.0  # the median range: a Mid-360 sees 70 m at most, and a room in centimetres gives 200
_NEAREST_M = 0.1  # its blind zone
_MAX_POINTS_PER_S = 2e7  # four times those of the fastest spinning lidars
_OVERLAPPING = 1.6  # the clouds' durations over that of the recording; two lidars give 2
_AVERAGED = 10  # readings, so that vibration does not count
_GRAVITY_SHARES = 0.7, 1.4  # between which the median force lies, in any walk or flight
_FASTEST_RADPS = 6.0  # a turn a second, which no walk or flight keeps up for a tenth of its time
_LONGEST_PERIOD_S = 0.025  # of the IMU: the odometry takes 0.03 s for a gap
_FEWEST_IN_RUN = 10  # readings between two steps of the clock; fewer have damaged stamps
_MAX_SHIFT_S = 0.3  # of both ends of the readings from those of the points: a cloud, and the delay of a subscription


def require_metres_and_times(source: str, clouds: Array) -> None:
    """Raise `InputError` unless these summaries are of one lidar's clouds, in metres, with a time for each point."""
    if not _NEAREST_M < (range_m := np.median(clouds[:, RANGE])) < _FARTHEST_M:
        likely = "millimetres or centimetres" if range_m > 1 else "a wrong unit, or the lidar was covered"
        raise InputError(f"{source} has a median range of {range_m:,.4g}, so its points are in {likely}, not metres")
    count, span_s = np.median(clouds[:, COUNT]), np.median(clouds[:, END] - clouds[:, START])
    if not count / _MAX_POINTS_PER_S < span_s <= LONGEST_CLOUD_S:
        raise InputError(f"{source} has no usable time for each point: {count:,.0f} points span {span_s:.3g} s")
    starts_s = np.unique(clouds[:, START])
    if len(clouds) > _FEWEST_IN_RUN and len(starts_s) < len(clouds) / _FEWEST_IN_RUN:
        raise InputError(f"the clock of {source} stands still, at {starts_s[0]:.3f} s")
    if len(starts_s) > _FEWEST_IN_RUN and span_s > _OVERLAPPING * np.median(starts_s[2:] - starts_s[:-2]) / 2:
        raise InputError(
            f"the clouds of {source} overlap in time, so it mixes several lidars or its times are in a wrong unit; "
            "give each lidar its own topic"
        )


def in_si_units(source: str, readings: Array) -> Array:
    """Return an IMU's readings with the force in m/s^2, whether it was in that or in g, or raise `InputError`."""
    whole = len(readings) // _AVERAGED * _AVERAGED
    if not whole:
        raise InputError(f"the IMU {source} has only {len(readings)} readings")
    rates, forces = np.linalg.norm(readings[:whole, 1:].reshape(-1, _AVERAGED, 2, 3).mean(axis=1), axis=2).T
    (low, high), force = _GRAVITY_SHARES, float(np.median(forces))
    scale = next((scale for scale in (1.0, GRAVITY_MPS2) if low < force * scale / GRAVITY_MPS2 < high), None)
    if scale is None:
        raise InputError(
            f"the IMU {source} has an acceleration of {force:.4g}, which is gravity in neither unit, g or m/s^2"
        )
    if (rate := float(np.quantile(rates, 0.9))) > _FASTEST_RADPS:
        raise InputError(
            f"the gyroscope of the IMU {source} often reads {rate:.3g}, so its unit is degrees a second, and not rad/s"
        )
    return readings * np.repeat([1.0, scale], [4, 3])


def in_time_order(source: str, readings: Array) -> tuple[Array, float]:
    """Sort an IMU's readings, less those with damaged stamps, and those from a step back of its clock on.

    Returns:
        The readings, and the size of that step in seconds, or zero.
    """
    runs = np.split(readings, np.flatnonzero(np.abs(np.diff(readings[:, 0])) > STEP_S) + 1)
    runs = [run for run in runs if len(run) >= _FEWEST_IN_RUN]
    if sum(map(len, runs)) < len(readings) / 2:
        raise InputError(f"the clock of the IMU {source} keeps jumping, or its stamps are not in seconds")
    back_s = 0.0
    for index in range(1, len(runs)):
        if (step_s := runs[index - 1][-1, 0] - runs[index][0, 0]) > STEP_S:
            runs, back_s = runs[:index], step_s
            break
    readings = np.concatenate(runs)
    ordered = readings[np.unique(readings[:, 0], return_index=True)[1]]
    if len(ordered) < len(readings) / _FEWEST_IN_RUN + 1:
        raise InputError(f"the clock of the IMU {source} stands still, at {readings[0, 0]:.3f} s")
    if (period_s := np.median(np.diff(ordered[:, 0]))) > _LONGEST_PERIOD_S:
        raise InputError(
            f"by its clock, the IMU {source} reads at {1 / period_s:.3g} Hz, and odometry needs "
            f"{1 / _LONGEST_PERIOD_S:g} Hz or more"
        )
    return ordered, back_s


def share_a_clock(starts_s: Array, ends_s: Array, readings_s: Array) -> bool:
    """Whether clouds with these times can be on the clock of these sorted readings.

    They cannot if few of them lie among the readings, or if both ends of the recording are shifted alike.
    """
    among = ((ends_s > readings_s[0]) & (starts_s < readings_s[-1])).sum()
    shifts_s = readings_s[0] - starts_s.min(), readings_s[-1] - ends_s.max()
    is_shifted = min(map(abs, shifts_s)) > _MAX_SHIFT_S and abs(shifts_s[0] - shifts_s[1]) < _MAX_SHIFT_S
    expected = min(len(starts_s), len(readings_s) * np.median(np.diff(readings_s)) / np.median(ends_s - starts_s))
    return bool(among > expected / 4 and not is_shifted)
