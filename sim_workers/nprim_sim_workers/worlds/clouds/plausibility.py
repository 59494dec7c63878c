"""Signs that a scan is not in metres, or not upright. Each refusal names the scenario's key that settles it."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage
from scipy.spatial import cKDTree

from nprim_models.core.geometry import Array
from nprim_sim_workers.worlds.clouds.low_outliers import are_under_ground
from nprim_sim_workers.worlds.clouds.records import Malformed
from nprim_sim_workers.worlds.clouds.sheets import STANDING, Sheets, are_upright, find_sheets, outweighs

_SAMPLE = 100_000  # points that the unit is judged by
_WIDEST_DEG = 1.0  # 111 km, more than any one scan
_NARROWEST_M = 0.005  # no scan in metres is so narrow
_MAX_SLENDER = 200.0  # height over width; a lone mast is stouter, and a site in degrees is thousands
_WIDEST_SPACING_M = 4.0  # a scan on foot in centimetres often has more, and in metres only a model of terrain
_MAP_GRID_M = (1e5, 4e7)  # the range of a map's eastings and northings, where such a model lies
_TALLEST_M = 150.0  # over any tree; in centimetres a room is 250 high
_DENSE_SPACING_M = 0.3  # a scan this dense may be of a tower, since few in centimetres have points 3 mm apart
_TALLEST_TOWER_M = 500.0  # the limit on height for such a scan
_TALL_SHARE = 0.05  # of the points; fewer may be birds or clouds

_JUDGED_CELLS = 1000  # cells to each side of the scan's middle, by which its up axis is judged
_PATCH = 8  # cells
_MIN_COUNTS = (1, 8)  # of cells in a layer of it: for thinly scanned ground, and for ground over false returns
_MAJOR_SHARE = 0.25  # of the largest sheet's area
_LOPSIDED = 3.0  # how many times more must hang than stand, or the reverse
_BROADER = 2.0  # a side's sheet over the others, where nothing says which is up: no corridor is twice as high as wide
_FAR_BROADER = 6.0  # likewise where things do stand along z: a facade over a strip of street
_GROUND_SHARE = 0.2  # of a scan's outline; a row of trunks makes a smaller sheet
_HIGHEST_WALL_M = 6.0  # a bare sheet that faces sideways and is no higher is a wall
_AT_ZERO_M = 0.3  # a roof on posts that end at z = 0 stands on a floor that was left out of the file
_POSTS_SHARE = 0.1  # of that roof's area, in cells


def require_metres(points: Array, is_mesh: bool) -> None:
    """Raises Malformed if the (n, 3) finite points seem to be degrees, centimetres or millimetres."""
    chosen = np.random.default_rng(0).choice(len(points), min(len(points), _SAMPLE), replace=False)
    sample = np.unique(points[chosen], axis=0)
    if len(sample) < 10:
        return
    low, high = np.quantile(sample, [0.001, 0.999], axis=0, method="nearest")
    size, width = high - low, (high - low)[:2].max()
    is_sliver = 0 < width < _WIDEST_DEG and (width < _NARROWEST_M or size[2] > _MAX_SLENDER * width)
    if is_sliver and np.abs([low[:2], high[:2]]).max() <= 360:
        raise Malformed(
            f"spans {_size(size)}, so x and y are likely degrees, which no `unit` converts: project it to metres, "
            'or save it as LAS with its coordinate system. If they are metres, set unit = "m" in a scenario file'
        )
    # The fourth neighbour is a grid's step. A sample of a surface is wider spaced by the root of its share.
    sampled = float(np.median(cKDTree(sample).query(sample[:: 1 + len(sample) // 2000], [5])[0]))
    spacing, height = sampled * np.sqrt(len(chosen) / len(points)), _height_of_things(sample, 4 * sampled)
    is_on_map = ((np.abs(low[:2]) >= _MAP_GRID_M[0]) & (np.abs(low[:2]) <= _MAP_GRID_M[1])).all()
    is_coarse = spacing > _WIDEST_SPACING_M and not is_on_map
    is_dense = spacing <= _DENSE_SPACING_M and not is_mesh  # a mesh's faces were filled densely, whatever its unit
    if is_coarse or height > (_TALLEST_TOWER_M if is_dense else _TALLEST_M):
        raise Malformed(
            f"would span {_size(size)} m with points {spacing:,.2f} m apart, so it is likely in centimetres "
            f"({_size(size / 100)} m) or millimetres ({_size(size / 1000)} m); "
            'in a scenario file, set unit = "cm", "mm", "ft" or "m"'
        )


def _size(lengths: Array) -> str:
    return " x ".join(f"{length:,.0f}" if length >= 100 else f"{length:.3g}" for length in lengths)


def _height_of_things(points: Array, width: float) -> float:
    """How tall the tallest columns of points are, whatever the hill that they stand on."""
    squares = np.floor(points[:, :2] / width)
    _, columns, counts = np.unique(squares[:, 0] + 1j * squares[:, 1], return_inverse=True, return_counts=True)
    z, firsts = points[np.lexsort([points[:, 2], columns]), 2], counts.cumsum() - counts
    ends = counts // 10  # left out, as strays
    return float(np.quantile((z[firsts + counts - 1 - ends] - z[firsts + ends])[columns], 1 - _TALL_SHARE))


class _Side(NamedTuple):
    """A scan as it would be if one of its sides were the ground."""

    cells: Array
    sheets: Sheets

    @classmethod
    def of(cls, cells: Array, axis: int, sign: int) -> "_Side":
        turned = np.roll(cells, 2 - axis, axis=1) * np.array([1, 1, sign], np.int32)
        turned -= turned.min(axis=0)
        return cls(turned, max((find_sheets(turned, _PATCH, n) for n in _MIN_COUNTS), key=lambda one: one.areas.max()))

    def standing(self, largest_area: float) -> Array:
        """How many cells stand on its sheets, as `outweighs` takes them. A small sheet counts only under open sky."""
        if not self.sheets.labels.any():
            return np.zeros(2)
        (labels, heights, distances), patches = self.sheets.nearest(), self.sheets.patches(self.cells)
        z, areas = self.cells[:, 2], self.sheets.areas
        is_off = (np.abs(z - heights.ravel()[patches]) > STANDING) & (distances.ravel()[patches] <= 3 * _PATCH)
        is_covered = np.bincount(patches, is_off, labels.size) > 0
        covered_areas = np.bincount(self.sheets.labels.ravel(), is_covered) * _PATCH**2
        counts = (areas >= _MAJOR_SHARE * largest_area) | (2 * covered_areas < areas)
        # The wall of a pit stands on its floor, though the ground round it may be nearer.
        lows = ndimage.minimum_filter(np.where(counts[labels], heights, np.inf), 3)
        stands = is_off & (z > lows.ravel()[patches] + STANDING)
        return np.array([np.count_nonzero(stands & are_upright(self.cells)), np.count_nonzero(stands)])


class _Axis(NamedTuple):
    area: float  # of the largest sheet across it, in cells
    outline: float  # the area of the whole scan, seen along it
    rising: Array  # what stands on sheets, if it points up
    falling: Array  # and if it points down

    @classmethod
    def of(cls, cells: Array, axis: int) -> "_Axis":
        sides = [_Side.of(cells, axis, sign) for sign in (1, -1)]
        area = max(side.sheets.areas.max() for side in sides)
        outline = sides[0].sheets.outline(sides[0].cells)
        return cls(area, outline, *(side.standing(area) for side in sides))

    @property
    def points_up(self) -> bool:
        return bool(outweighs(self.rising, _LOPSIDED * self.falling, self.area))

    @property
    def points_down(self) -> bool:
        return not self.points_up and bool(outweighs(self.falling, _LOPSIDED * self.rising, self.area))


def _crosses_ground(axis: _Axis, other: _Axis, z: _Axis, is_low: bool) -> bool:
    """Whether the sheet across a level axis is more like the ground than those across the other two."""
    broader = _FAR_BROADER if z.points_up else 1.0 if axis.points_up else _BROADER
    min_area = max(broader * z.area, min(broader, _BROADER) * other.area, _GROUND_SHARE * axis.outline)
    return axis.area > min_area and (axis.points_up or not is_low)


def require_z_up(cells: Array, cell_m: float) -> None:
    """Raises Malformed if the ground seems to be at a side or at the top. A scan with no ground at all passes."""
    sample = cells[:: 1 + len(cells) // 10_000]
    middle = sample[np.abs(sample - np.median(sample, axis=0)).sum(axis=1).argmin()]
    cells = cells[(np.abs(cells - middle) <= _JUDGED_CELLS).all(axis=1)]
    cells = cells[~are_under_ground(cells)]
    x, y, z = (_Axis.of(cells, axis) for axis in range(3))
    low_m, high_m = cell_m * cells[:, 2].min(), cell_m * cells[:, 2].max()
    is_low = high_m - low_m <= _HIGHEST_WALL_M + cell_m
    advice = 'in a scenario file, or up = "z" if it is upright'
    turn = 'turn it, or set up = "z" in a scenario file if it is upright'
    if _crosses_ground(y, x, z, is_low):
        if y.points_down:
            raise Malformed(f"has its ground across y, with y likely pointing down as a camera's does; {turn}")
        raise Malformed(f'has its ground across y, so its y axis likely points up; set up = "y" {advice}')
    if (x.points_up or x.points_down) and _crosses_ground(x, y, z, is_low):  # rare, so things must stand on it
        raise Malformed(f"has its ground across x, so its x axis likely points up or down; {turn}")
    if z.points_down and not (abs(low_m) <= _AT_ZERO_M and z.falling[1] < _POSTS_SHARE * z.area):
        raise Malformed(f'has its ground on top, so its z axis likely points down; set up = "-z" {advice}')
