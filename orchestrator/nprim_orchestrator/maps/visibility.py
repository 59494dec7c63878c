"""Finds the trails of what moved: voxels that were hit briefly, and that the lidar saw through at other times.

A view is half a second of scans, as a range image about the lidar's place in the middle of them.
"""

import math
import zlib

import numpy as np

from nprim_models.core.compiling import compiled, inlined
from nprim_models.core.geometry import Array, Vector, minus, norm, row_of, vector_at
from nprim_orchestrator.maps.voxel_means import LAST_VIEW, MEAN, VIEWS

SCANS_IN_VIEW = 5  # they give a pixel about five rays
RANGE_M = 30.0  # of what is mapped: an error of 0.1 degrees moves a farther point by over half a voxel
_ROWS, _COLUMNS = 180, 360  # of a range image: a pixel is a degree each way
_STEP_M = 0.15  # of a range, which is stored in a byte
_UNKNOWN, _OPEN = 0, 255  # as such a range
_EDGE_SINE = 0.08  # near the edge of the field of view, a pixel is not covered throughout a view
_DENSE_SHARE = 0.8  # of the pixels between two returns have one too, or else too few rays were cast to show open air
_MAX_VIEWS = 6  # a voxel that was hit in more stood still for seconds, and stays
_MARGIN_M = 0.3  # by which a ray must pass a voxel to have seen through it
_MARGIN_SHARE = 0.03  # of the range, likewise
_FEWEST_THROUGH = 2  # views
_THROUGH_PER_SEEN = 2.0  # a thin branch is missed by some views, but not by this many for each that has it
_FOOT_M = 0.2  # the side of a square of ground on which a mover stood

_ELEVATIONS, _AZIMUTHS = np.radians(np.mgrid[-89.5:90, -179.5:180])
_RAYS = np.stack([np.cos(_AZIMUTHS), np.sin(_AZIMUTHS), np.tan(_ELEVATIONS)], -1) * np.cos(_ELEVATIONS)[..., None]


class Views:
    """The range images of a walk, in the map's frame."""

    def __init__(self) -> None:
        self._views: list[tuple[Array, bytes]] = []
        self._scans: list[tuple[Array, Array, Array]] = []
        self._low, self._high = 1.0, -1.0  # the sines of the field of view's edges, as far as returns have shown them

    def __len__(self) -> int:
        return len(self._views)

    def add(self, points_M: Array, R_ML: Array, p_ML: Array) -> None:
        """Take a scan, and the lidar's pose at its end."""
        offsets = points_M[::8] - p_ML
        low, high = np.quantile(offsets @ R_ML[:, 2] / np.linalg.norm(offsets, axis=1), [0.01, 0.99])
        self._low, self._high = min(self._low, low), max(self._high, high)
        self._scans.append((points_M, R_ML[:, 2], p_ML))
        if len(self._scans) < SCANS_IN_VIEW:
            return
        (scans, axes, places), self._scans = zip(*self._scans, strict=True), []
        image, sines = (
            _range_image(np.concatenate(scans), centre := places[SCANS_IN_VIEW // 2]),
            _RAYS @ np.transpose(axes),
        )
        # A pixel without a return is open air, unless it is out of view or hidden by the carrier, as all below it is.
        is_known = (sines.min(axis=2) > self._low + _EDGE_SINE) & (sines.max(axis=2) < self._high - _EDGE_SINE)
        is_hit = image != _OPEN
        is_between = is_hit[2:] & is_hit[:-2]
        is_known &= is_hit[1:-1][is_between].sum() > _DENSE_SHARE * is_between.sum()
        image[~is_hit & ~(is_known & np.logical_or.accumulate(is_hit))] = _UNKNOWN
        self._views.append((centre, zlib.compress(image.tobytes(), 1)))

    def are_trails(self, voxels: Array) -> Array:
        """Return which of the rows of `VoxelMeans` were left by something that moved."""
        brief = np.flatnonzero(voxels[:, VIEWS] <= _MAX_VIEWS)
        brief = brief[np.argsort(voxels[brief, 0])]
        points_M, votes = np.ascontiguousarray(voxels[brief, MEAN]), np.zeros((len(brief), 2), np.int32)
        xs = points_M[:, 0].copy()
        for centre, packed in self._views:
            near = slice(*np.searchsorted(xs, np.array([centre[0] - RANGE_M, centre[0] + RANGE_M], xs.dtype)))
            image = np.frombuffer(zlib.decompress(packed), np.uint8).reshape(_ROWS, _COLUMNS)
            _vote(votes[near], points_M[near], centre, image)
        through, seen = votes.T
        has_moved = (through >= _FEWEST_THROUGH) & (through > _THROUGH_PER_SEEN * seen)
        are_trails = np.zeros(len(voxels), bool)
        are_trails[brief[has_moved | _are_feet(voxels[brief], has_moved)]] = True
        return are_trails


def _are_feet(voxels: Array, has_moved: Array) -> Array:
    """Feet are too near the ground to be seen through, but were hit at the same time as what moved above them."""
    x, y = np.floor(voxels[:, :2] / _FOOT_M).astype(np.int64).T & 0xFFFFF
    keys = (x << 20 | y) << 20 | voxels[:, LAST_VIEW].astype(np.int64)
    _, columns = np.unique(keys, return_inverse=True)
    moved = np.bincount(columns, has_moved)
    return (moved >= 2)[columns] & (voxels[:, VIEWS] <= 2)


@inlined
def _pixel_of(offset: Vector) -> tuple[float, float]:
    elevation, azimuth = math.atan2(offset[2], math.hypot(offset[0], offset[1])), math.atan2(offset[1], offset[0])
    return math.degrees(elevation) + _ROWS / 2, math.degrees(azimuth) + _COLUMNS / 2


@compiled
def _range_image(points_M: Array, centre_M: Array) -> Array:
    """Return each pixel's nearest return."""
    image, centre = np.full((_ROWS, _COLUMNS), _OPEN, np.uint8), vector_at(centre_M, 0)
    for i in range(len(points_M)):
        offset = minus(row_of(points_M, i), centre)
        row, column = _pixel_of(offset)
        pixel = min(int(row), _ROWS - 1), int(column) % _COLUMNS
        image[pixel] = min(image[pixel], int(min(norm(offset) / _STEP_M + 0.5, _OPEN - 1)))
    return image


@compiled
def _vote(votes: Array, points_M: Array, centre_M: Array, image: Array) -> None:
    """Count for each point whether the four pixels round it saw through it, or saw something at its range."""
    centre = vector_at(centre_M, 0)
    for i in range(len(points_M)):
        offset = minus(row_of(points_M, i), centre)
        range_m = norm(offset)
        if range_m > RANGE_M:
            continue
        (row, column), margin_m = _pixel_of(offset), _MARGIN_M + _MARGIN_SHARE * range_m
        is_through, is_seen = True, False
        for up in (-0.5, 0.5):
            for left in (-0.5, 0.5):
                steps = image[min(int(row + up), _ROWS - 1), math.floor(column + left) % _COLUMNS]
                is_through &= steps * _STEP_M > range_m + margin_m
                is_seen |= abs(steps * _STEP_M - range_m) <= margin_m
        votes[i, 0] += is_through
        votes[i, 1] += is_seen
