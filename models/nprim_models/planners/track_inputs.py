"""Tracks for a learner: as an input of fixed shape, and in the expert's labels."""

from dataclasses import replace

import numpy as np

from nprim_models.core.geometry import Array
from nprim_models.planners.local_frame import LocalFrame
from nprim_models.planners.tracks import Tracks
from nprim_models.primitives.library import COLLISION_STEPS, Expert, Labels
from nprim_models.trajectory import coefficients_to_rest

TRACK_WIDTH = 9  # numbers in a row of `encode_tracks`


def encode_tracks(tracks: Tracks, time_s: float, frame: LocalFrame, count: int) -> Array:
    """Return (count, TRACK_WIDTH) float32: the tracks at a time, nearest first, in frame V at the library's speed.

    A row is 1, the centre, the velocity, the radius and half the height. Rows beyond the tracks are zero.
    """
    rows = np.zeros((count, TRACK_WIDTH), np.float32)
    if not len(tracks.ids):
        return rows
    centres_V = (tracks.centres_at(time_s) - frame.origin_W) @ frame.R_WV
    velocities_V = tracks.velocities_W @ frame.R_WV / frame.time_scale
    table = np.column_stack([np.ones(len(centres_V)), centres_V, velocities_V, tracks.radii_m, tracks.half_heights_m])
    nearest = np.argsort(np.linalg.norm(centres_V, axis=1), kind="stable")[:count]
    rows[: len(nearest)] = table[nearest]
    return rows


def with_tracks(labels: Labels, expert: Expert, tracks: Tracks, time_s: float, frame: LocalFrame) -> Labels:
    """Return the labels with each primitive, flown from this time, also tested against the tracks as predicted."""
    library = expert.library
    if not len(tracks.ids):
        return labels
    primitives = [
        frame.to_world(coefficients_to_rest(frame.start, end_V, library.duration_s), library.duration_s)
        for end_V in library.end_points_V
    ]
    ahead_s = np.linspace(0, primitives[0].duration_s, COLLISION_STEPS + 1)
    paths_W = np.array([primitive.positions(ahead_s) for primitive in primitives])
    centres_W = np.array([tracks.centres_at(time_s + one_s) for one_s in ahead_s])
    offsets = paths_W[:, :, None] - centres_W  # by primitive, time and track
    beside_m = np.hypot(offsets[..., 0], offsets[..., 1]) - tracks.radii_m
    above_m = np.abs(offsets[..., 2]) - tracks.half_heights_m
    clearance_m = np.hypot(beside_m.clip(0), above_m.clip(0)).min(axis=(1, 2))
    safe = labels.safe & (clearance_m >= expert.safe_m)
    return replace(labels, safe=safe, clearance_m=np.minimum(labels.clearance_m, clearance_m))
