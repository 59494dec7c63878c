"""Two ways to stop, both continuous up to acceleration: freely, or along the path of a trajectory."""

import math

import numpy as np

from nprim_models.core.compiling import compiled
from nprim_models.core.geometry import Array
from nprim_models.trajectory import Quintic, Trajectory, quintic_to_rest

BRAKING_MPS2 = 9.0  # a tilt of 43 degrees
_SHORTEST_STOP_S = 0.5  # a stop of 0.35 s from a slow climb has set the tilt swinging until the aircraft fell
JERK_MPS3 = 54.0  # as in a stop from 4 m/s; twice that saturates the rotors, and the tilt overshoots to 90 degrees


@compiled
def stop_duration_s(speed_mps: float, braking_mps2: float) -> float:
    """Return how long a stop from this speed takes, within the limits on deceleration and jerk."""
    # Speed falls along a smoothstep, whose steepest slope is 1.5, and whose sharpest bend is 6.
    tilting_s = max(_SHORTEST_STOP_S, math.sqrt(6 * speed_mps / JERK_MPS3))
    # An aircraft that brakes more gently also tilts more slowly.
    return max(tilting_s * max(BRAKING_MPS2 / braking_mps2, 1.0), 1.5 * speed_mps / braking_mps2)


def free_stop(start: Array, braking_mps2: float = BRAKING_MPS2) -> Quintic:
    """Return the minimum-jerk stop from `start` (position, velocity and acceleration), wherever it ends."""
    position, velocity, acceleration = start[:3]
    duration_s = stop_duration_s(math.hypot(*velocity), float(braking_mps2))
    end = position + velocity * duration_s / 2 + acceleration * duration_s**2 / 12
    return quintic_to_rest(start[:3], end, duration_s)


class BrakingTrajectory:
    """A trajectory that brakes from `brake_s` on. It keeps to the path of `whole` by slowing its clock to a halt."""

    def __init__(self, whole: Trajectory, brake_s: float, braking_mps2: float = BRAKING_MPS2) -> None:
        self.whole, self.brake_s, self.braking_mps2 = whole, brake_s, braking_mps2
        # The slowed clock advances by half the time that the stop takes, and must not run off the end.
        wanted_s = stop_duration_s(math.hypot(*whole.sample(brake_s)[1].tolist()), float(braking_mps2))
        self._stop_s = min(wanted_s, 2 * (whole.duration_s - brake_s))
        self.duration_s = brake_s + self._stop_s
        self.whole_s = brake_s + self._stop_s / 2  # the time on `whole` at which it comes to rest

    def sample(self, time_s: float) -> Array:
        """Return the position, velocity, acceleration and jerk (4, 3) at this time."""
        if time_s <= self.brake_s:
            return self.whole.sample(time_s)
        u = (time_s - self.brake_s) / self._stop_s
        return _under_slowed_clock(
            self.whole.sample(self.brake_s + self._stop_s * (u - u**3 + u**4 / 2)), u, self._stop_s
        )

    def positions(self, times_s: Array) -> Array:
        """Return the positions (n, 3) at these times."""
        return self.whole.positions(_slowed(times_s, self.brake_s, self._stop_s))


@compiled
def _under_slowed_clock(motion: Array, u: float, T: float) -> Array:
    """Apply the chain rule to a sample of the whole trajectory, a share u into a stop that lasts T."""
    rate, change, second_change = 1 - 3 * u**2 + 2 * u**3, 6 * (u**2 - u) / T, (12 * u - 6) / T**2
    slowed = motion.copy()
    for axis in range(3):
        v, a, j = motion[1, axis], motion[2, axis], motion[3, axis]
        slowed[1, axis], slowed[2, axis] = v * rate, a * rate**2 + v * change
        slowed[3, axis] = j * rate**3 + 3 * a * rate * change + v * second_change
    return slowed


@compiled
def _slowed(times_s: Array, brake_s: float, stop_s: float) -> Array:
    u = np.maximum(0.0, times_s - brake_s) / stop_s
    return times_s + stop_s * u**3 * (u / 2 - 1)


def brake_at(trajectory: Trajectory, time_s: float) -> Trajectory:
    """Return the same trajectory, braking from this time on unless it already brakes by then."""
    if isinstance(trajectory, BrakingTrajectory):
        return (
            BrakingTrajectory(trajectory.whole, time_s, trajectory.braking_mps2)
            if time_s < trajectory.brake_s
            else trajectory
        )
    return BrakingTrajectory(trajectory, time_s) if time_s < trajectory.duration_s else trajectory
