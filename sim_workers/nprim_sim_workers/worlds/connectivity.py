"""Whether free space joins a start to its goals, by connected components of a grid of clearances."""

import math

import numpy as np

from nprim_models.core.geometry import Array
from nprim_models.errors import InputError
from nprim_models.planners.fence import Fence
from nprim_sim_workers.worlds.world import World

_CELLS_M = (0.5, 0.25, 0.1)  # tried in turn; most worlds pass on the first, and the last finds gaps of 0.25 m
_MAX_CELLS = 20_000_000  # about 300 MB; in a larger world only the space round each stop is searched
_MARGIN_M = 1.5  # of free space round all obstacles and stops, wide enough for the coarsest grid


def require_connected(world: World, stops: Array, fence: Fence, tolerance_m: float, radius_m: float) -> None:
    """Raise `InputError` if the start touches an obstacle, or if obstacles and the fence cut it off from a goal.

    Args:
        world: A world of solids. Its movers do not count, as they may make way.
        stops: (n, 3), the start and then the goals.
        fence: The box that the way must stay in.
        tolerance_m: How near to a goal the way must come.
        radius_m: The aircraft's radius, or zero where it is not known.
    """
    start_m = float(world.clearance_m(stops[:1])[0])
    if start_m <= max(radius_m, _CELLS_M[-1]):
        raise InputError(f"its start is {max(start_m, 0):.2f} m from an obstacle, so the aircraft would touch it")
    reaches_m = [start_m, *[tolerance_m] * (len(stops) - 1)]  # a way may begin or end this far from each stop
    box = _box_around(world, stops, fence)
    windows = {(window := _window(box, stop)).tobytes(): window for stop in stops}
    for window in windows.values():
        if not any(_may_be_joined(world, box, window, cell_m, stops, reaches_m, radius_m) for cell_m in _CELLS_M):
            raise InputError("its start or a goal is walled in: no way inside the fence is wide enough to join them")


def _box_around(world: World, stops: Array, fence: Fence) -> Array:
    """Return (2, 3) corners of the part of the fence's box that holds all solids and stops, and a margin."""
    (x, y, radius, height), capsules = world.cylinders.T, world.capsules
    column_x, column_y, half_length, half_width, _, column_height = world.columns.T
    spheres = np.vstack(
        [
            np.column_stack([x, y, height, radius]),
            np.column_stack([column_x, column_y, column_height, np.hypot(half_length, half_width)]),
            capsules[:, [0, 1, 2, 6]],
            capsules[:, 3:],
            np.column_stack([world.boxes[:, :3], np.linalg.norm(world.boxes[:, 3:], axis=1)]),
            np.column_stack([stops, np.zeros(len(stops))]),
        ]
    )
    low, high = (spheres[:, :3] - spheres[:, 3:]).min(axis=0), (spheres[:, :3] + spheres[:, 3:]).max(axis=0)
    return np.array([[*(low[:2] - _MARGIN_M), 0.0], high + _MARGIN_M]).clip(fence.min, fence.max)


def _window(box: Array, stop: Array) -> Array:
    """Return the box, or as much of it round the stop as the finest grid can cover."""
    window, reach_m = box, float(np.abs(box - stop).max())
    while (np.ptp(window, axis=0) / _CELLS_M[-1] + 1).prod() > _MAX_CELLS:
        reach_m *= 0.8
        window = box.clip(stop - reach_m, stop + reach_m)
    return window


def _may_be_joined(
    world: World, box: Array, window: Array, cell_m: float, stops: Array, reaches_m: list[float], radius_m: float
) -> bool:
    """Whether the stops all lie in one component. All that leads out of the window counts as one component."""
    from scipy import ndimage

    shape = (np.ptp(window, axis=0) / cell_m).astype(int) + 1
    # With half a cell of clearance, no wall is thin enough to pass between two neighbouring points.
    required_m = max(cell_m / 2, radius_m - cell_m * math.sqrt(3) / 2)
    labels, _ = ndimage.label(world.clearance_grid_m(window[0], cell_m, shape, 2 * required_m) > required_m)
    outside = {-1}
    for side, axis in np.argwhere(window != box):
        outside |= set(np.unique(labels.take(-side, axis)).tolist()) - {0}
    shared: set[int] | None = None
    for stop, reach_m in zip(stops, reaches_m, strict=True):
        is_inside = (stop - reach_m >= window[0]) | (window[0] == box[0])
        is_inside &= (stop + reach_m <= window[1]) | (window[1] == box[1])
        near = _labels_near(labels, (stop - window[0]) / cell_m, reach_m / cell_m) if is_inside.all() else {-1}
        near |= outside if near & outside else set()
        shared = near if shared is None else shared & near
    return bool(shared)


def _labels_near(labels: Array, place: Array, reach: float) -> set[int]:
    """Return the components that have a point within reach of a place. Both are measured in cells."""
    spans = [
        np.arange(max(math.ceil(at - reach), 0), min(math.floor(at + reach) + 1, size))
        for at, size in zip(place, labels.shape, strict=True)
    ]
    cells = np.ix_(*spans)
    is_near = sum((cell - at) ** 2 for cell, at in zip(cells, place, strict=True)) <= reach**2
    return set(np.unique(labels[cells][is_near]).tolist()) - {0}
