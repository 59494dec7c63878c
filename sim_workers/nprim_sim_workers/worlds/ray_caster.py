"""An exact ray caster with occlusion, for any pattern of rays from one origin or close around it.

Rays are sorted into sectors of bearing, so each solid in range is tested only against the rays that face it.
Each ray meets the movers where they are at that ray's own time.
"""

import math
from typing import Any

import numpy as np

from nprim_flight.core.airframe import ATTITUDE, POSITION_XYZ
from nprim_models.core.compiling import borrowing, compiled, fused, inlined
from nprim_models.core.geometry import Array, Vector, dot, matrix_of, minus, norm, plus, row_of, times, vector_at
from nprim_models.scan import Sensor
from nprim_sim_workers.worlds.movers import centre_from, knot_at
from nprim_sim_workers.worlds.world import World, column_frame

_SECTORS = 256  # of bearing; a sector's number fits a byte


def cast_sensor(world: World, sensor: Sensor, states: Array, time_s: float = 0.0) -> Array:
    """Return (n, rays): the ranges that the sensor on each drone measures at one instant."""
    rays_S = sensor.rays_S
    ranges_m = np.empty((len(states), len(rays_S)))
    for drone, state in enumerate(states):
        R_WS, p_WS = sensor.pose(matrix_of(state[ATTITUDE:]), state[POSITION_XYZ])
        ranges_m[drone] = cast(world, p_WS, turned(rays_S, R_WS), sensor.range_m, time_s=time_s)
    return ranges_m


def cast(
    world: World,
    origin_W: Array,
    rays_W: Array,
    range_m: float,
    offsets_W: Array | None = None,
    time_s: float = 0.0,
    period_s: float = 0.0,
) -> Array:
    """Return the distance along each ray to the first surface, or +inf if there is none in range.

    Args:
        world: What the rays meet.
        origin_W: (3,) Where they start.
        rays_W: (n, 3) Their unit directions.
        range_m: The farthest that they reach.
        offsets_W: (n, 3) For a sensor that moves while it scans, how far from `origin_W` each ray starts.
        time_s: The time of the first ray, on the movers' clock.
        period_s: The time from each ray to the next.
    """
    moving = (world.movers.tables, float(time_s), float(period_s)) if world.movers else None
    ranges_m = _cast(origin_W, offsets_W, rays_W, range_m, *world.solids, moving)
    if world.terrain:
        world.terrain.shorten(ranges_m, origin_W if offsets_W is None else origin_W + offsets_W, rays_W, range_m)
    return ranges_m


@compiled
def turned(rays_S: Array, R_WS: Array) -> Array:
    """Return `rays_S @ R_WS.T`. BLAS is slow at that, and rounds as the processor suits."""
    rays_W, rows = np.empty_like(rays_S), (row_of(R_WS, 0), row_of(R_WS, 1), row_of(R_WS, 2))
    for i in range(len(rays_S)):
        x, y, z = row_of(rays_S, i)
        for axis in range(3):
            rays_W[i, axis] = fused(z, rows[axis][2], fused(y, rows[axis][1], x * rows[axis][0]))
    return rays_W


@compiled
def _offset(offsets: Array | None, i: int) -> Vector:
    if offsets is None:
        return 0.0, 0.0, 0.0
    return row_of(offsets, i)


@compiled
def _cast(
    origin_W: Array,
    offsets: Array | None,
    rays: Array,
    range_m: float,
    cylinders: Array,
    columns: Array,
    capsules: Array,
    boxes: Array,
    moving: Any,
) -> Array:
    origin = vector_at(origin_W, 0)
    order, starts = _sort_by_sector(rays)
    ranges = np.empty(len(rays))
    spread_m2 = 0.0
    for i in range(len(rays)):
        offset = _offset(offsets, i)
        spread_m2 = max(spread_m2, dot(offset, offset))
        ranges[i] = -(origin[2] + offset[2]) / rays[i, 2] if rays[i, 2] < 0 else np.inf
    spread_m = math.sqrt(spread_m2)  # solids are widened by it when choosing the rays that may meet them

    for cylinder in cylinders:
        x, y = origin[0] - cylinder[0], origin[1] - cylinder[1]
        radius, top = cylinder[2], cylinder[3] - origin[2]
        first, last = _facing(starts, -x, -y, radius + spread_m, range_m)
        nearest_m = 0.999 * math.sqrt(x * x + y * y) - radius - spread_m  # a lower bound, also after rounding
        for slot in range(first, last):
            i = order[slot]
            if ranges[i] < nearest_m:
                continue
            dx, dy, dz = _offset(offsets, i)
            near, far = _through_circle(x + dx, y + dy, rays[i, 0], rays[i, 1], radius)
            ranges[i] = min(ranges[i], _enter_prism(near, far, rays[i, 2], top - dz))

    for column in columns:
        half_length, half_width, top = column[2], column[3], column[5] - origin[2]
        x, y = origin[0] - column[0], origin[1] - column[1]
        first, last = _facing(starts, -x, -y, math.hypot(half_length, half_width) + spread_m, range_m)
        x, y = column_frame(column, x, y)
        cos, minus_sin = column_frame(column, 1.0, 0.0)
        for slot in range(first, last):
            i = order[slot]
            dx, dy, dz = _offset(offsets, i)
            start_x, start_y = x + (cos * dx - minus_sin * dy), y + (minus_sin * dx + cos * dy)
            near_x, far_x = _through_slab(start_x, cos * rays[i, 0] - minus_sin * rays[i, 1], half_length)
            near_y, far_y = _through_slab(start_y, minus_sin * rays[i, 0] + cos * rays[i, 1], half_width)
            ranges[i] = min(ranges[i], _enter_prism(max(near_x, near_y), min(far_x, far_y), rays[i, 2], top - dz))

    for n in range(len(capsules)):
        a, b = minus(row_of(capsules, n), origin), minus((capsules[n, 3], capsules[n, 4], capsules[n, 5]), origin)
        radius = capsules[n, 6]
        if min(a[0], b[0]) > range_m + radius + spread_m or max(a[0], b[0]) < -range_m - radius - spread_m:
            continue
        centre = times(0.5, plus(a, 1.0, b))
        bound = norm(minus(a, centre)) + radius
        first, last = _facing(starts, centre[0], centre[1], bound + spread_m, range_m)
        for slot in range(first, last):
            i = order[slot]
            ray = row_of(rays, i)
            if dot(centre, centre) - dot(centre, ray) ** 2 <= (bound + spread_m) ** 2:
                offset = _offset(offsets, i)
                to_centre = minus(centre, offset)
                along = dot(to_centre, ray)
                # The exact test is slow, so it is spared a ray that misses the bounding sphere or ends before it.
                if (dot(to_centre, to_centre) - along**2 <= bound**2) & (along - bound <= ranges[i]):
                    ranges[i] = min(ranges[i], _enter_capsule(ray, minus(a, offset), minus(b, offset), radius))

    for box in boxes:
        centre, half = minus(vector_at(box, 0), origin), vector_at(box, 3)
        bound = math.hypot(half[0], half[1]) + spread_m
        first, last = _facing(starts, centre[0], centre[1], bound, range_m)
        for slot in range(first, last):
            i = order[slot]
            ranges[i] = min(ranges[i], _enter_upright(minus(_offset(offsets, i), centre), row_of(rays, i), half, False))

    if moving is not None:
        _shorten_at_movers(ranges, origin, offsets, rays, range_m, spread_m, order, starts, moving)

    for i in range(len(rays)):
        ranges[i] = np.inf if ranges[i] > range_m else ranges[i]
    return ranges


@borrowing
def _shorten_at_movers(
    ranges: Array,
    origin: Vector,
    offsets: Array | None,
    rays: Array,
    range_m: float,
    spread_m: float,
    order: Array,
    starts: Array,
    moving: Any,
) -> None:
    (is_round, half_sizes, knots, firsts), first_s, period_s = moving
    last_s = first_s + period_s * (len(rays) - 1)
    for mover in range(len(is_round)):
        early = knot_at(knots, firsts[mover], firsts[mover + 1], first_s)
        late = knot_at(knots, early, firsts[mover + 1], last_s)
        began, half = centre_from(knots, early, first_s), row_of(half_sizes, mover)
        travel_m = norm(minus(centre_from(knots, late, last_s), began))  # the farthest that it gets during these rays
        for knot in range(early + 1, late + 1):
            travel_m = max(travel_m, norm(minus(centre_from(knots, knot, first_s), began)))
        bound = (half[0] if is_round[mover] else math.hypot(half[0], half[1])) + travel_m + spread_m
        x, y = began[0] - origin[0], began[1] - origin[1]
        first, last = _facing(starts, x, y, bound, range_m)
        nearest_m = 0.999 * math.sqrt(x * x + y * y) - bound
        for slot in range(first, last):
            i = order[slot]
            if ranges[i] < nearest_m:
                continue
            time_s = first_s + period_s * i
            centre = centre_from(knots, knot_at(knots, early, late + 1, time_s), time_s)
            start = minus(plus(origin, 1.0, _offset(offsets, i)), centre)
            ranges[i] = min(ranges[i], _enter_upright(start, row_of(rays, i), half, is_round[mover]))


@compiled
def _sector(x: float, y: float) -> int:
    """Return a direction's sector. It grows with the bearing as atan2 does, at a fraction of the cost."""
    slope = y / (abs(x) + abs(y) + 1e-300)
    return int((1 + slope if x >= 0 else 3 - slope) * (_SECTORS / 4)) % _SECTORS


@compiled
def _sort_by_sector(rays: Array) -> tuple[Array, Array]:
    """Ray indices by sector, listed twice over so that a span can wrap; and where each sector starts in that list."""
    sectors = np.empty(len(rays), np.uint8)
    starts = np.zeros(_SECTORS + 1, np.int64)
    for i in range(len(rays)):
        sectors[i] = _sector(rays[i, 0], rays[i, 1])
    for own in sectors:
        starts[own + 1] += 1
    for sector in range(_SECTORS):
        starts[sector + 1] += starts[sector]
    order, filled = np.empty(2 * len(rays), np.uint32), starts.astype(np.uint32)
    for i in range(len(rays)):
        order[filled[sectors[i]]] = i
        filled[sectors[i]] += 1
    for slot in range(len(rays)):
        order[len(rays) + slot] = order[slot]
    return order, starts


@borrowing
def _facing(starts: Array, x: float, y: float, radius: float, range_m: float) -> tuple[int, int]:
    """Return the span of sorted rays that can meet an upright cylinder of this radius at (x, y)."""
    squared = x * x + y * y
    if squared > (range_m + radius) ** 2:
        return 0, 0
    if squared <= (1.01 * radius) ** 2:
        return 0, starts[-1]
    tangent = math.sqrt(squared - radius**2)
    right = _sector(x * tangent + y * radius, y * tangent - x * radius)
    left = _sector(x * tangent - y * radius, y * tangent + x * radius)
    return starts[right], starts[left + 1] + (starts[-1] if left < right else 0)


@compiled
def _through_circle(x: float, y: float, dx: float, dy: float, radius: float) -> tuple[float, float]:
    a, b, c = dx * dx + dy * dy, x * dx + y * dy, x * x + y * y - radius**2
    if a < 1e-18 and c <= 0:
        return -np.inf, np.inf
    if a < 1e-18 or b * b < a * c:
        return np.inf, -np.inf
    root = math.sqrt(b * b - a * c)
    return (-b - root) / a, (-b + root) / a


@compiled
def _through_slab(x: float, dx: float, half: float) -> tuple[float, float]:
    one, other = (-half - x) / dx, (half - x) / dx
    return min(one, other), max(one, other)


@compiled
def _enter_prism(near: float, far: float, dz: float, top: float) -> float:
    """Where a ray enters an upright solid, given where it crosses the footprint and how far above it the top is."""
    if dz > 0:
        far = min(far, top / dz)
    elif top < 0:
        near = max(near, top / dz if dz < 0 else np.inf)
    near = max(near, 0.0)
    return near if near <= far else np.inf


@inlined
def _enter_upright(start: Vector, ray: Vector, half: Vector, is_round: bool) -> float:
    """Where a ray enters an upright cylinder or a box, given where it starts relative to the centre."""
    if is_round:
        near, far = _through_circle(start[0], start[1], ray[0], ray[1], half[0])
    else:
        near_x, far_x = _through_slab(start[0], ray[0], half[0])
        near_y, far_y = _through_slab(start[1], ray[1], half[1])
        near, far = max(near_x, near_y), min(far_x, far_y)
    near_z, far_z = _through_slab(start[2], ray[2], half[2])
    near = max(near, near_z, 0.0)
    return near if near <= min(far, far_z) else np.inf


@compiled
def _enter_sphere(ray: Vector, centre: Vector, radius: float) -> float:
    along = dot(ray, centre)
    inside = radius**2 - dot(centre, centre) + along**2
    return max(0.0, along - math.sqrt(inside)) if inside >= 0 and along > 0 else np.inf


@compiled
def _enter_capsule(ray: Vector, a: Vector, b: Vector, radius: float) -> float:
    entry = min(_enter_sphere(ray, a, radius), _enter_sphere(ray, b, radius))
    length = norm(minus(b, a))
    axis = times(1 / length, minus(b, a))
    ray_across, a_across = plus(ray, -dot(ray, axis), axis), plus(a, -dot(a, axis), axis)
    lean = norm(ray_across)
    side = _enter_sphere(times(1 / lean, ray_across), a_across, radius) / lean
    return min(entry, side) if 0 <= side * dot(ray, axis) - dot(a, axis) <= length else entry
