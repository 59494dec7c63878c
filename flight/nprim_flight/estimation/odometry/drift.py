"""The level frame W, and the error that builds up in it as the map is left behind.

The filter's covariance is against the map nearby. That map was itself laid down from estimated poses.
"""

import numpy as np

from nprim_flight.core.airframe import GRAVITY_MPS2, POSITION_XYZ
from nprim_flight.estimation.odometry.inertial import D_GRAVITY, D_POSITION, D_VELOCITY, gravity_of
from nprim_models.core.geometry import Array, cross

_INHERITED_PER_M = 0.5  # of the pose's covariance, that passes into the map with each metre flown
_SYSTEMATIC_SHARE = 3e-4  # of the distance flown, for errors that do not average out, as from round trunks
_FIRST_SCAN_RAD = 0.002  # the first scan is placed by the gyroscope alone, whose bias is not yet known
_FIRST_SCAN_M = 0.01  # the error of that scan's planes, which define the origin
_ADRIFT_M2 = 0.05**2  # with a larger variance the map has not fixed the position, and inherits all of its error
_POSITIONS = slice(D_POSITION, D_VELOCITY)


class LevelFrame:
    """Follows the filter's position in a frame whose z axis is the estimated vertical.

    Each step is levelled by the gravity that is estimated at the time. Turning the whole path by a new estimate would
    move the aircraft, by more the farther it has come.

    Attributes:
        R_WM: The present rotation from the map's frame.
        position_W: The IMU's position.
    """

    def __init__(self, position_M: Array, ahead_M: Array) -> None:
        """Take the IMU's offset from the origin, and the direction that the x axis is to lie under."""
        self.R_WM, self.position_W, self._ahead_M = np.eye(3), position_M, ahead_M
        self._position_M, self._local = np.zeros(3), np.zeros((3, 3))
        self._inherited = np.diag(
            np.repeat([_FIRST_SCAN_RAD**2, _FIRST_SCAN_M**2], 3)
        )  # of the map's turn and position here
        self._flown_m = self._height_m = 0.0

    @property
    def covariance_m2(self) -> Array:
        """The covariance (3, 3) of the position against the start."""
        lasting = (_SYSTEMATIC_SHARE * self._flown_m) ** 2 + np.array([0.0, 0.0, self._height_m**2])
        return self._local + self._inherited[_POSITIONS, _POSITIONS] + np.diag(lasting)

    def follow(self, state: Array, covariance: Array) -> None:
        """Take the filter's state and covariance after a scan."""
        x, y, z = step_M = state[POSITION_XYZ] - self._position_M
        up_M = np.divide(gravity_of(state), -GRAVITY_MPS2)
        left_M = np.array(cross(tuple(up_M), tuple(self._ahead_M)))
        left_M /= np.linalg.norm(left_M)
        self.R_WM = np.array([cross(tuple(left_M), tuple(up_M)), left_M, up_M])
        self.position_W, self._position_M = self.position_W + self.R_WM @ step_M, state[POSITION_XYZ].copy()

        step_m, local = float(np.linalg.norm(step_M)), covariance[_POSITIONS, _POSITIONS].copy()
        transition = np.eye(D_VELOCITY)
        transition[_POSITIONS, :D_POSITION] = [[0.0, z, -y], [-z, 0.0, x], [y, -x, 0.0]]
        inherited = min(_INHERITED_PER_M * step_m, 1.0) * covariance[:D_VELOCITY, :D_VELOCITY]
        if self._local.trace() > _ADRIFT_M2:  # then only what the filter now drops is new
            inherited[_POSITIONS], inherited[:, _POSITIONS] = 0.0, 0.0
            inherited[_POSITIONS, _POSITIONS] = np.diag(np.maximum(self._local.diagonal() - local.diagonal(), 0.0))
        self._inherited, self._local = transition @ self._inherited @ transition.T + inherited, local
        # An error of the vertical lasts, so what it does to the height adds up along the way.
        self._height_m += float(np.sqrt(step_M[:2] @ covariance[D_GRAVITY:, D_GRAVITY:] @ step_M[:2])) / GRAVITY_MPS2
        self._flown_m += step_m
