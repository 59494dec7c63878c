"""Gazebo's scripted actors, as movers."""

import math
from xml.etree.ElementTree import Element

import numpy as np

from nprim_models.core.geometry import Array
from nprim_models.errors import InputError
from nprim_sim_workers.worlds.movers import Motion
from nprim_sim_workers.worlds.scripted_movers import MAX_SPEED_MPS
from nprim_sim_workers.worlds.sdf import poses
from nprim_sim_workers.worlds.sdf.markup import flag_of, number_of
from nprim_sim_workers.worlds.sdf.shapes import Shapes

_PERSON_M = np.array([0.3, 0.3, 0.9])  # half the size of the cylinder that stands for a skin, as in `walkers`
_HIP_M = 1.0  # Gazebo's waypoints are this far above the feet, and Gazebo Classic's are at the feet
_LOOPED_S = 1800.0  # for which a loop is repeated: longer than a battery lasts
_PIECES = 4  # straight ones, in which the spline between two waypoints is followed
_MAX_KNOTS = 20_000  # of one actor
_TICK_S = 0.001  # Gazebo rounds the times of waypoints to it


def motion_of(actor: Element, pose: Array, floor_m: float | None, shapes: Shapes) -> Motion:
    """Return the mover of an `<actor>` that has this pose (4, 4) in the world."""
    path = _scripted(actor)
    path[:, 1:] = path[:, 1:] @ pose[:3, :3].T + pose[:3, 3]
    if len(points := _own_points(actor, shapes)):  # a shape and no skin; a cylinder holds it, whichever way it turns
        radius_m, (low_m, high_m) = np.hypot(*points[:, :2].T).max(), (points[:, 2].min(), points[:, 2].max())
        half_size_m = np.array([radius_m, radius_m, (high_m - low_m) / 2])
        path[:, 3] += (low_m + high_m) / 2
    else:
        half_size_m = _PERSON_M * (scale := number_of(actor, "skin/scale", 1.0))
        if floor_m is not None and path[:, 3].max() < floor_m + 1.5 * _HIP_M * scale:
            path[:, 3] = floor_m + half_size_m[2]
        else:  # its feet may be at either height, so it reaches both
            path[:, 3] += half_size_m[2] - _HIP_M * scale / 2
            half_size_m[2] += _HIP_M * scale / 2
    if flag_of(actor, "script/loop", True) and np.ptp(path[:, 1:], axis=0).any():
        path = _looped(path, 2 * half_size_m[2])
    steps = np.diff(path, axis=0)
    if (speed_mps := (np.linalg.norm(steps[:, 1:], axis=1) / steps[:, 0]).max(initial=0)) > 1.01 * MAX_SPEED_MPS:
        name = actor.get("name")
        raise InputError(f"the actor {name} moves at {speed_mps:.4g} m/s, and the limit is {MAX_SPEED_MPS:g} m/s")
    return Motion(True, tuple(half_size_m.tolist()), path)


def _own_points(actor: Element, shapes: Shapes) -> Array:
    parts = [
        shapes.of(geometry).transformed(poses.written(link) @ poses.written(visual))
        for link in (actor.findall("link") if actor.find("skin") is None else ())
        for visual in link.iterfind("visual")
        for geometry in visual.iterfind("geometry")
    ]
    return np.concatenate([np.empty((0, 3)), *(part.points for part in parts)])


def _scripted(actor: Element) -> Array:
    """Return rows of (time, x, y, z): the trajectories one after another, each along Gazebo's spline."""
    from gz.math import Spline, Vector3d

    rows, start_s = list[list[float]](), number_of(actor, "script/delay_start", 0.0)
    for trajectory in actor.iterfind("script/trajectory"):
        places = {
            number_of(point, "time", 0.0): poses.written(point)[:3, 3] for point in trajectory.iterfind("waypoint")
        }
        if not (times_s := sorted(places)):
            continue
        spline = Spline()
        spline.tension(min(max(float(trajectory.get("tension", 0)), 0.0), 1.0))
        for time_s in times_s:
            spline.add_point(Vector3d(*places[time_s]))
        if rows:  # it may start elsewhere than the last one ended
            start_s += _TICK_S + math.dist(rows[-1][1:], places[times_s[0]]) / MAX_SPEED_MPS
        rows.append([start_s, *places[times_s[0]]])
        for index, duration_s in enumerate(np.diff(times_s)):
            for share in np.arange(1, _PIECES + 1) / _PIECES:
                place = spline.interpolate(index, share)
                rows.append([start_s + share * duration_s, place.x(), place.y(), place.z()])
            start_s += duration_s
    return np.array(rows or [[0.0] * 4])


def _looped(path: Array, height_m: float) -> Array:
    """Gazebo puts an actor back at its start at once. A mover cannot jump, so it goes there under the ground."""
    first, last = path[0], path[-1]
    if math.dist(first[1:], last[1:]) > _PERSON_M[0]:
        way = np.array([last, last, first, first])
        way[1:3, 3] = path[:, 3].min() - 2 * height_m
        lengths_m = np.linalg.norm(np.diff(way[:, 1:], axis=0), axis=1)
        way[1:, 0] = last[0] + np.cumsum(_TICK_S + lengths_m / MAX_SPEED_MPS)
        path = np.vstack([path, way[1:]])
    else:
        path = np.vstack([path[:-1], [last[0], *first[1:]]])
    period_s = path[-1, 0] - path[0, 0]
    loops = max(1, min(math.ceil(_LOOPED_S / period_s), _MAX_KNOTS // len(path)))
    return np.vstack([path[0], *(np.add(path[1:], (loop * period_s, 0, 0, 0)) for loop in range(loops))])
