"""The picture of a map: its heights from above with the walk through it, and the walk's height."""

import numpy as np
from matplotlib.figure import Figure
from scipy.spatial import cKDTree

from nprim_models.core.geometry import Array
from nprim_orchestrator.maps.mapping import SiteMap

_MAX_PIXELS = 900  # along the longer side
_FINEST_M = 0.15  # of a pixel: in smaller ones, a surface of 0.1 m voxels would show holes
_ABOVE_M = 2.0  # what is higher above the nearest part of the walk is left out, or crowns would hide the trunks
_BELOW_M = 2.0  # where the colours end
_WALK_COLOUR = "#0072b2"
_POOR_COLOUR = "#d55e00"
_PATH_SAMPLES = 2000  # of the walk, among which the nearest is sought


def map_view(site: SiteMap, stops: tuple[Array, Array] | None, title: str) -> Figure:
    """Draw a map, with the start and the goal of its scenario if it has one."""
    heights, extent = _heights(site)
    figure = Figure((9, 8), layout="constrained")
    top, side = figure.subplots(2, height_ratios=(6, 1))
    image = top.imshow(heights.T, "Greys", vmin=-_BELOW_M, vmax=_ABOVE_M / 2, origin="lower", extent=extent)
    figure.colorbar(image, label=f"Highest point, up to {_ABOVE_M:g} m above the walk (m)", shrink=0.6)
    (x, y, z), elapsed_s = site.positions_W.T, site.times_s - site.times_s[0]
    for axes, across, up in ((top, x, y), (side, elapsed_s, z)):
        axes.plot(across, up, color=_WALK_COLOUR, label="The walk")
        if site.is_poor.any():
            axes.plot(across[site.is_poor], up[site.is_poor], ".", color=_POOR_COLOUR, label="Poor odometry")
    for stop, marker, name in zip(stops or (), "o*", ("Start", "Goal"), strict=False):
        top.plot(*stop[:2], marker, color="#009e73", markersize=9, label=name)
    top.set(title=title, xlabel="x (m)", ylabel="y (m)", xlim=extent[:2], ylim=extent[2:], facecolor="#fdf6e3")
    figure.legend(*top.get_legend_handles_labels(), loc="outside upper right", ncols=4, frameon=False)
    side.set(xlabel="Time into the recording (s)", ylabel="The lidar's z (m)", ylim=(z.min() - 0.5, z.max() + 0.5))
    return figure


def _heights(site: SiteMap) -> tuple[Array, tuple[float, float, float, float]]:
    """Return each pixel's greatest height over the nearest part of the walk, and the pixels' extent."""
    low, high = site.points_W[:, :2].min(axis=0), site.points_W[:, :2].max(axis=0)
    pixel_m = max(_FINEST_M, float((high - low).max()) / _MAX_PIXELS)
    pixels = ((site.points_W[:, :2] - low) / pixel_m).astype(np.int32)
    shape, path = pixels.max(axis=0) + 1, site.positions_W[:: 1 + len(site.positions_W) // _PATH_SAMPLES]
    centres = low + pixel_m * (np.moveaxis(np.indices(shape), 0, -1) + 0.5)
    walk_z = path[cKDTree(path[:, :2]).query(centres)[1], 2]
    above_m, heights = site.points_W[:, 2] - walk_z[tuple(pixels.T)], np.full(shape, np.nan)
    np.fmax.at(heights, tuple(pixels[above_m < _ABOVE_M].T), above_m[above_m < _ABOVE_M])
    (left, bottom), (right, top) = low.tolist(), (low + pixel_m * shape).tolist()
    return heights, (left, right, bottom, top)
