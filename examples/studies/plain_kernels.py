"""The kernels that use `core/simd.py`, written in plain Numba, to time them against and to test them with.

They are written for speed too: single precision, contiguous rows and no branches in the inner loops, so that
LLVM vectorises them by itself. They do the same arithmetic in the same order, so their results are equal to the bit.
"""

import math

import numba
import numpy as np
from numba.core import cgutils
from numba.extending import intrinsic

from nprim_flight.mapping.cells import blocks_of_brick
from nprim_flight.mapping.nearest import _bricks_within, _gap_m
from nprim_models.core.blocks import BRICK_M, EVIDENCE, local
from nprim_models.core.compiling import compiled, inlined
from nprim_models.core.geometry import minus, norm, row_of, vector_at

f32 = np.float32


@intrinsic
def fma(_, a, b, c):
    """a * b + c in single precision, rounded once wherever the processor can do that."""

    def lower(context, builder, signature, values):
        kind = cgutils.ir.FunctionType(values[0].type, [values[0].type] * 3)
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, "llvm.fmuladd.f32"), values)

    return numba.float32(numba.float32, numba.float32, numba.float32), lower


@inlined
def _min(a, b):
    return a if a < b else b


@inlined
def _max(a, b):
    return a if a > b else b


@inlined
def _dot(axis, x, y, z):
    return fma(axis[0], x, fma(axis[1], y, f32(axis[2]) * z))


@inlined
def _atan2(y, x):
    rise, run = abs(y), abs(x)
    slope = _min(rise, run) / _max(_max(rise, run), f32(1e-30))
    angle = slope * fma(f32(1) - slope, fma(0.0663, slope, 0.2447), math.pi / 4)
    angle = f32(math.pi / 2) - angle if rise > run else angle
    angle = f32(math.pi) - angle if x < f32(0) else angle
    return f32(0) - angle if y < f32(0) else angle


@compiled
def _locate(view, xs, ys, zs):
    """Each point's cell in a range image, and its range."""
    cells, ranges_m = np.empty(len(xs), np.int32), np.empty(len(xs), f32)
    rows, columns, half = f32(view.rows), f32(view.columns), f32(0.5)
    per_rad = f32(1 / (view.highest_rad - view.lowest_rad))
    for i in range(len(xs)):
        x, y, z = xs[i], ys[i], zs[i]
        range_m = np.sqrt(_dot((x, y, z), x, y, z))
        across = fma(_atan2(y, x), 0.5 / view.half_width_rad, half)
        up = (_atan2(z, np.sqrt(fma(x, x, y * y))) - f32(view.lowest_rad)) * per_rad
        is_in_view = _max(abs(across - half), abs(up - half)) <= f32(0.503)
        is_in_view &= (range_m >= f32(view.blind_m)) & (range_m <= f32(view.range_m))
        row = _min(np.floor(_max(up, f32(0)) * rows), rows - f32(1))
        column = _min(np.floor(_max(across, f32(0)) * columns), columns - f32(1))
        cells[i], ranges_m[i] = np.int32(fma(row, columns, column) if is_in_view else rows * columns), range_m
    return cells, ranges_m


@compiled
def _locate_from(view, pose, sensor, points):
    """The same for points (3, n) that are not yet in the sensor's frame."""
    xs, ys, zs = np.empty(points.shape[1], f32), np.empty(points.shape[1], f32), np.empty(points.shape[1], f32)
    a, b, c = row_of(pose, 0), row_of(pose, 1), row_of(pose, 2)
    for i in range(len(xs)):
        x, y, z = points[0, i] - f32(sensor[0]), points[1, i] - f32(sensor[1]), points[2, i] - f32(sensor[2])
        xs[i], ys[i], zs[i] = _dot(a, x, y, z), _dot(b, x, y, z), _dot(c, x, y, z)
    return _locate(view, xs, ys, zs)


@compiled
def range_image(image, view, points_S):
    cells, ranges_m = _locate(view, points_S[0], points_S[1], points_S[2])
    image[:] = np.inf
    for i in range(len(cells)):
        image[np.uint32(cells[i])] = min(image[np.uint32(cells[i])], ranges_m[i])
    image[-1] = 0.0
    return cells, ranges_m


@compiled
def _inside(xs, ys, zs, centre, radius_m, planes, slack):
    """Which points lie in a sphere, and inside planes that are each moved out by `slack` times their 1-norm."""
    flags, (cx, cy, cz) = np.empty(len(xs), np.bool_), (f32(centre[0]), f32(centre[1]), f32(centre[2]))
    for i in range(len(xs)):
        x, y, z = xs[i] - cx, ys[i] - cy, zs[i] - cz
        flags[i] = _dot((x, y, z), x, y, z) <= f32(radius_m * radius_m)
    for plane in range(len(planes)):
        normal = row_of(planes, plane)
        limit = f32(-planes[plane, 3] - slack * (abs(normal[0]) + abs(normal[1]) + abs(normal[2])))
        for i in range(len(xs)):
            flags[i] &= _dot(normal, xs[i] - cx, ys[i] - cy, zs[i] - cz) >= limit
    return flags


@compiled
def _points_of_blocks(blocks, centre_W, radius_m, planes):
    """The blocks that reach into a sphere and inside planes, and their points as (4, n)."""
    centres, used, reach_m = blocks.centres, blocks.used, radius_m + 0.87 * BRICK_M
    axes = centres[0, :used], centres[1, :used], centres[2, :used]
    flags = _inside(axes[0], axes[1], axes[2], local(blocks, centre_W), reach_m, planes, 0.501 * BRICK_M)
    chosen, count = np.empty(used + 1, np.uint32), np.uint64(0)
    for block in range(used):
        chosen[count] = block
        count += np.uint64(flags[block])
    points, stored = np.empty((4, count, 16), f32), blocks.points
    for i in range(count):
        for axis in range(4):
            for lane in range(16):
                points[axis, i, lane] = stored[chosen[i], axis, lane]
    return chosen[:count], points.reshape(4, -1)


@compiled
def free_space_update(blocks, view, pose, free_m, certain_within_m):
    sides = np.zeros((2 if view.half_width_rad < 1.5 else 0, 4))
    sin, cos = math.sin(1.01 * view.half_width_rad), math.cos(1.01 * view.half_width_rad)
    for side, axis in np.ndindex(len(sides), 3):
        sides[side, axis] = sin * pose[0, axis] + (2 * side - 1) * cos * pose[1, axis]
    chosen, points = _points_of_blocks(blocks, pose[3], view.range_m - 0.2, sides)
    cells, ranges_m = _locate_from(view, pose, local(blocks, pose[3]), points)
    left, stored = np.empty(len(cells), f32), blocks.points
    for i in range(len(cells)):
        left[i] = free_m[np.uint32(cells[i])]
    for i in range(len(cells)):
        lost = _min(f32(certain_within_m) / ranges_m[i], f32(1))
        left[i] = points[EVIDENCE, i] - (lost if ranges_m[i] < left[i] else f32(0))
    for i in range(len(chosen)):
        for lane in range(16):
            stored[chosen[i], EVIDENCE, lane] = left[np.uint64(16 * i + lane)]


@compiled
def points_within(blocks, centre_W, radius_m, planes, evidence):
    _, points = _points_of_blocks(blocks, centre_W, radius_m, planes)
    flags = _inside(points[0], points[1], points[2], local(blocks, centre_W), radius_m, planes, 0.0)
    points_W, count, (x, y, z) = np.empty((len(flags), 3)), np.uint64(0), blocks.origin_W
    for i in range(len(flags)):
        if flags[i] & (points[EVIDENCE, i] > f32(evidence)):
            points_W[count, 0], points_W[count, 1] = x + points[0, i], y + points[1, i]
            points_W[count, 2] = z + points[2, i]
            count += np.uint64(1)
    return points_W[:count]


@inlined
def _squared_distance(points, block, place):
    """To the nearest point of a block."""
    least = f32(np.inf)
    for lane in range(16):
        x, y = points[block, 0, lane] - f32(place[0]), points[block, 1, lane] - f32(place[1])
        z = points[block, 2, lane] - f32(place[2])
        squared = _dot((x, y, z), x, y, z)
        least = squared if (points[block, EVIDENCE, lane] > 0) & (squared < least) else least
    return least


@compiled
def clearances_m(space, places_W, limit_m):
    origin_W, points, directory, bricks, fence = space
    clearances = np.empty(len(places_W))
    for n in range(len(places_W)):
        place_W, within_m = row_of(places_W, n), limit_m
        for axis in range(3):
            within_m = min(within_m, place_W[axis] - fence[0, axis], fence[1, axis] - place_W[axis])
        x, y, z = place = minus(place_W, vector_at(origin_W, 0))
        least_m2, chosen = max(within_m, 0.0) ** 2, 0
        for i in _bricks_within(x, within_m):
            for j in _bricks_within(y, within_m):
                level_m2 = _gap_m(x, i) ** 2 + _gap_m(y, j) ** 2
                for k in _bricks_within(z, within_m):
                    if level_m2 + _gap_m(z, k) ** 2 >= least_m2:
                        continue
                    brick, first, end = blocks_of_brick(directory, bricks, i, j, k)
                    for part in range(first, end):
                        squared_m2 = _squared_distance(points, bricks[brick, part], place)
                        if squared_m2 < least_m2:
                            least_m2, chosen = squared_m2, bricks[brick, part]
        clearances[n] = np.inf if chosen else within_m
        for lane in range(16 if chosen else 0):
            if points[chosen, EVIDENCE, lane] > 0:
                point = points[chosen, 0, lane], points[chosen, 1, lane], points[chosen, 2, lane]
                clearances[n] = min(clearances[n], norm(minus(place, point)))
    return clearances


@compiled
def first_unseen(probes, widening, places, start, trusted, view, images, poses, order):
    """The place of the first probe that no view has seen, or -1. Each view is asked only of those that are left."""
    left = np.ones(len(places), np.bool_)
    for row in range(len(trusted)):
        axis, top = minus(row_of(trusted, row), start), f32(trusted[row, 3] - start[2])
        for i in range(len(left)):
            x, y = probes[0, i] - f32(axis[0]), probes[1, i] - f32(axis[1])
            z = probes[2, i] - _min(_max(probes[2, i], f32(axis[2])), top)
            beside = _max(np.sqrt(x * x + y * y) - f32(trusted[row, 4]), f32(0))
            left[i] &= beside * beside + z * z > f32(trusted[row, 5] ** 2)
    unseen = np.flatnonzero(left)
    for slot in order:
        if not len(unseen):
            break
        points, kept = np.empty((3, len(unseen)), f32), 0
        sensor, (outward_W, per_m, given_m) = minus(row_of(poses[slot], 3), start), widening
        for i, probe in enumerate(unseen):
            x, y, z = probes[0, probe], probes[1, probe], probes[2, probe]
            range_m = np.sqrt((x - sensor[0]) ** 2 + (y - sensor[1]) ** 2 + (z - sensor[2]) ** 2)
            wider_m = max(range_m * per_m - given_m, 0.0)
            points[0, i], points[1, i] = x + wider_m * outward_W[probe, 0], y + wider_m * outward_W[probe, 1]
            points[2, i] = z
        cells, ranges_m = _locate_from(view, poses[slot], sensor, points)
        for i in range(len(unseen)):
            unseen[kept] = unseen[i]
            kept += not ranges_m[i] < images[slot, cells[i]]
        unseen = unseen[:kept]
    return places[unseen[0]] if len(unseen) else -1
