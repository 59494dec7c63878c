"""Starts and goals that would decide a flight whatever its planner did. They are wrong input.

These are not validators of `Scenario`, since stored results may hold such stops and must still open.
"""

import math
from itertools import pairwise

from nprim_models.core.geometry import Array
from nprim_models.errors import InputError
from nprim_models.planners.fence import Fence
from nprim_sim_workers.worlds.movers import Movers
from nprim_sim_workers.worlds.sites import Site

_LONGEST_M = 20_000.0  # of a course: over an hour at 4 m/s, which is more than a battery holds
_FARTHEST_M = 100.0  # from a site; a stop farther off is in other coordinates


def require_fair_stops(
    stops: Array, fence: Fence, tolerance_m: float, radius_m: float, site: Site | None = None
) -> None:
    """Raise `InputError` for stops that are under the ground, outside the fence, too near or too far.

    Args:
        stops: (n, 3), the start and then the goals.
        fence: The box that the flight must stay in.
        tolerance_m: How near to a goal counts as reaching it.
        radius_m: The aircraft's radius, or zero where it is not known.
        site: The world of a user's file, if the stops are in one.
    """
    names = ["start", *["via"] * (len(stops) - 2), "goal"]
    if site:
        _require_above_ground(names, stops, site)
    for name, stop, depth_m in zip(names, stops, fence.depth_m(stops), strict=True):
        if not site and stop[2] < 0:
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


def _require_above_ground(names: list[str], stops: Array, site: Site) -> None:
    (low, high), kind = site.box + site.origin, "scan" if site.world.voxels else "world"
    extent = f"{low.round(1).tolist()} to {high.round(1).tolist()}"
    for name, stop, is_buried in zip(names, stops, site.are_buried(stops - site.origin), strict=True):
        if math.dist(stop, stop.clip(low, high)) > _FARTHEST_M:
            raise InputError(f"{name} is far from the {kind}, which in metres spans {extent}")
        if is_buried:
            where = "under the ground" if site.world.voxels else "under the ground or in a solid"
            raise InputError(f"{name} is {where}; its z is in the {kind}'s coordinates, which span {extent}")
