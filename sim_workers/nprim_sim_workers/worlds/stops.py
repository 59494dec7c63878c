"""Starts and goals that would decide a flight whatever its planner did. They are wrong input.

These are not validators of `Scenario`, since stored results may hold such stops and must still open.
"""

import math
from itertools import pairwise

import numpy as np

from nprim_models.core.geometry import Array
from nprim_models.errors import InputError
from nprim_models.planners.fence import Fence
from nprim_sim_workers.worlds.clouds.site import Site
from nprim_sim_workers.worlds.movers import Movers

_LONGEST_M = 20_000.0  # of a course: over an hour at 4 m/s, which is more than a battery holds
_FARTHEST_M = 100.0  # from a scan; a stop farther off is in other coordinates
_UNDER_SCAN_M = 3.0  # how far a stop beside a scan may lie under the scan's lowest ground


def require_fair_stops(
    stops: Array, fence: Fence, tolerance_m: float, radius_m: float, site: Site | None = None
) -> None:
    """Raise `InputError` for stops that are under the ground, outside the fence, too near or too far.

    Args:
        stops: (n, 3), the start and then the goals.
        fence: The box that the flight must stay in.
        tolerance_m: How near to a goal counts as reaching it.
        radius_m: The aircraft's radius, or zero where it is not known.
        site: The scanned world, if the stops are in one.
    """
    names = ["start", *["via"] * (len(stops) - 2), "goal"]
    for name, stop, depth_m in zip(names, stops, fence.depth_m(stops), strict=True):
        if site:
            _require_above_ground(name, stop, site)
        elif stop[2] < 0:
            raise InputError(f"{name} {stop.tolist()} is under the floor, which is at z = 0")
        if depth_m < 0:
            raise InputError(f"{name} {stop.tolist()} is outside the fence, and must be inside it")
    if math.dist(stops[0], stops[1]) <= tolerance_m:
        raise InputError(
            f"{names[1]} is within the tolerance of {tolerance_m:g} m of the start, so it is reached without flying"
        )
    if (length_m := sum(math.dist(a, b) for a, b in pairwise(stops))) > _LONGEST_M:
        raise InputError(f"the way from start to goal is {length_m:.6g} m long, and the limit is {_LONGEST_M:,.0f} m")
    if (clearance_m := site.world.clearance_m(stops[:1] - site.origin)[0] if site else stops[0, 2]) <= radius_m:
        raise InputError(f"start is {max(clearance_m, 0):.2f} m from a surface, so the aircraft would touch it at once")


def require_start_clear_of(movers: Movers, start: Array, radius_m: float) -> None:
    """Raise `InputError` if a mover touches an aircraft of this radius at its start, at time zero."""
    if movers.clearance_m(start[None], 0.0)[0] <= radius_m:
        mover = movers.nearest(start, 0.0)
        raise InputError(f"movers.{mover} is at the start at time 0, so the aircraft would touch it at once")


def _require_above_ground(name: str, stop: Array, site: Site) -> None:
    low, high = site.voxels.box + site.origin
    extent = f"{low.round(1).tolist()} to {high.round(1).tolist()}"
    if math.dist(stop, stop.clip(low, high)) > _FARTHEST_M:
        raise InputError(f"{name} is far from the scan, which in metres spans {extent}")
    # The ground's cubes stand up to one of them above its points.
    ground_m = float(site.ground_at(stop - site.origin)) + site.origin[2] - 1.01 * site.voxels.cell_m
    if stop[2] < ground_m or stop[2] < site.origin[2] + np.nanmin(site.ground_m) - _UNDER_SCAN_M:
        raise InputError(f"{name} is under the ground; its z is in the scan's coordinates, which span {extent}")
