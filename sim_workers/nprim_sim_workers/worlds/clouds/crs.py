"""A LAS file's coordinate reference system, from its WKT or GeoTIFF keys, and its points in metres."""

import math
import re
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from pyproj import CRS, Transformer
from pyproj.database import get_units_map
from pyproj.exceptions import CRSError

from nprim_models.core.geometry import Array
from nprim_sim_workers.worlds.clouds.records import Malformed

# Keys and values of the GeoTIFF standard, OGC 19-008r4.
_MODEL_TYPE = 1024
_GEODETIC_CRS = 2048
_PROJECTED_CRS = 3072
_LINEAR_UNIT = 3076
_LINEAR_UNIT_SIZE = 3077  # in metres, of a unit that has no code
_VERTICAL_CRS = 4096
_VERTICAL_UNIT = 4099
_PROJECTED_MODEL = 1
_WGS84_BY_MODEL = {2: 4326, 3: 4978}  # geographic and geocentric; another datum would not change lengths by 0.1 %

_STRETCHING = ("Popular Visualisation Pseudo Mercator", "Mercator", "Equidistant Cylindrical")  # by 1 / cos(latitude)
_ORIGIN_DECIMALS = 3  # of a degree: about 100 m, and short enough to type


class CrsRecords(NamedTuple):
    wkt: str
    keys: dict[int, float]  # GeoTIFF's


class Crs(NamedTuple):
    """What is needed of a coordinate reference system to convert its points to metres."""

    horizontal_m: float  # the length of a unit of x and y
    vertical_m: float  # and of z
    global_crs: CRS | None = None  # where x and y are not lengths on the ground

    def convert(self, points: Array) -> str:
        """Change finite points into metres, in place. Returns what was done, in words; nothing if they were metres."""
        points[:, 2] *= self.vertical_m
        if self.global_crs is not None and len(points):
            return _to_local(points, self.global_crs)
        points[:, :2] *= self.horizontal_m
        if self.horizontal_m == self.vertical_m == 1:
            return ""
        return f"converted from units of {self.horizontal_m:.7g} m in x and y, and {self.vertical_m:.7g} m in z"


def crs_of(records: CrsRecords) -> Crs | None:
    """Return None if the file names no unit. The WKT comes before the keys, and a unit's key before a system's code."""
    keys, written = records.keys, _parsed(records.wkt)
    if written is None and not keys and re.search(r'UNIT\["[^"]*f(oo|ee)t', records.wkt, re.IGNORECASE):
        raise Malformed('names feet in a coordinate system that cannot be read; set unit = "ft" in a scenario file')
    crs = written or _coded(keys)
    axes = crs.axis_info if crs else []
    heights = [axis for axis in [*axes, *_axes(keys.get(_VERTICAL_CRS))] if axis.direction in ("up", "down")]
    vertical_m = None if written and len(axes) > 2 else _unit_m(keys.get(_VERTICAL_UNIT))
    if heights:
        vertical_m = (vertical_m or heights[0].unit_conversion_factor) * (1 if heights[0].direction == "up" else -1)
    if crs and (crs.is_geographic or crs.is_geocentric):
        return Crs(1.0, vertical_m or 1.0, crs)
    horizontal_m = None if written else _unit_m(keys.get(_LINEAR_UNIT)) or keys.get(_LINEAR_UNIT_SIZE)
    if not horizontal_m and crs and len(axes) > 1:
        horizontal_m = axes[0].unit_conversion_factor
        if (projection := _horizontal(crs).coordinate_operation) and projection.method_name.startswith(_STRETCHING):
            return Crs(horizontal_m, vertical_m or horizontal_m, crs)
    if not (horizontal_m := horizontal_m or (vertical_m and abs(vertical_m))):
        return None
    if not 0 < horizontal_m < math.inf:
        raise Malformed(f"has a coordinate system whose unit is {horizontal_m} m long")
    return Crs(horizontal_m, vertical_m or horizontal_m)  # a survey in feet has heights in feet, unless it says not


def _parsed(wkt: str) -> CRS | None:
    with suppress(CRSError):
        return CRS.from_wkt(wkt)
    return None


def _by_code(code: float | None) -> CRS | None:
    """Return the system with this EPSG code. The codes for undefined and user-defined give None."""
    with suppress(CRSError):
        return CRS.from_epsg(int(code)) if code else None
    return None


def _axes(code: float | None) -> list:
    return crs.axis_info if (crs := _by_code(code)) else []


def _coded(keys: dict[int, float]) -> CRS | None:
    """A projection of the user's own also names the geographic system under it, which is not that of the points."""
    model, projected = int(keys.get(_MODEL_TYPE, 0)), _by_code(keys.get(_PROJECTED_CRS))
    if projected or model == _PROJECTED_MODEL or (_LINEAR_UNIT in keys and model not in _WGS84_BY_MODEL):
        return projected
    return _by_code(keys.get(_GEODETIC_CRS)) or _by_code(_WGS84_BY_MODEL.get(model))


def _unit_m(code: float | None) -> float | None:
    units = get_units_map("EPSG", "linear", allow_deprecated=True).values()
    return next((unit.conv_factor for unit in units if int(unit.code) == code), None)


def _horizontal(crs: CRS) -> CRS:
    crs = crs.sub_crs_list[0] if crs.is_compound else crs
    return (crs.source_crs or crs) if crs.is_bound else crs


def _to_local(points: Array, crs: CRS) -> str:
    """Convert in place to metres east and north of a place near the scan's middle. Returns that in words."""
    source, degrees = _horizontal(crs), CRS.from_proj4("+proj=longlat +ellps=WGS84")
    to_degrees = Transformer.from_crs(source, degrees.to_3d() if crs.is_geocentric else degrees, always_xy=True)
    longitudes, latitudes, heights_m = to_degrees.transform(points[:, 0], points[:, 1], points[:, 2])
    if not (np.abs(longitudes).max() <= 360 and np.abs(latitudes).max() <= 90):
        raise Malformed(f"has points that do not fit its coordinate system, {crs.name}; set `unit` in a scenario file")
    east, north = (round(float(np.quantile(x, 0.5, method="lower")), _ORIGIN_DECIMALS) for x in (longitudes, latitudes))
    local = CRS.from_proj4(f"+proj=aeqd +lon_0={east} +lat_0={north} +ellps=WGS84")
    points[:, 0], points[:, 1] = Transformer.from_crs(degrees, local, always_xy=True).transform(longitudes, latitudes)
    if crs.is_geocentric:
        points[:, 2] = heights_m
    return f"converted from {crs.name} to metres east and north of latitude {north}, longitude {east}"
