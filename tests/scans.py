"""Made-up scans, and the files that hold them."""

import io
from functools import cache

import laspy
import numpy as np

from nprim_sim_workers.worlds.clouds import pcd

ROUTE = "[route]\ndistance_m = [10, 14]\n"


def sheet(x, y, z, step=0.08):
    """Each coordinate is a number, or the ends of a range."""
    axes = [np.arange(v[0], v[1] + step / 2, step) if isinstance(v, tuple) else [v] for v in (x, y, z)]
    return np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, 3).astype(float)


def box(length, width, height, has_lid=True, step=0.1):
    x, y, z = (0, length), (0, width), (0, height)
    faces = [(0, y, z), (length, y, z), (x, 0, z), (x, width, z), (x, y, 0), *[(x, y, height)] * has_lid]
    return np.vstack([sheet(*face, step) for face in faces])


@cache
def wood():
    """18 x 12 m of level ground, with ten trunks 6 m high."""
    trunk = [(0.2 * np.cos(a), 0.2 * np.sin(a), h) for a in np.arange(0, 6.28, 0.3) for h in np.arange(0, 6, 0.07)]
    feet = np.random.default_rng(1).uniform((3, -5, 0), (15, 5, 0), (10, 3))
    return np.vstack([sheet((0, 18), (-6, 6), 0), *(trunk + foot for foot in feet)])


def sloped(points, along_x, along_y=0.0):
    return points + np.outer(points[:, :2] @ (along_x, along_y), (0, 0, 1))


def write_scenario(folder, points, text=ROUTE, name="site"):
    (folder / f"{name}.pcd").write_bytes(pcd.encode(points))
    (folder / f"{name}.toml").write_text(f'cloud = "{name}.pcd"\n{text}')
    return str(folder / f"{name}.toml")


def las(points, wkt=None, keys=None, scales=(0.001,) * 3, point_format=6, **fields):
    """`keys` are GeoTIFF's, by number."""
    header = laspy.LasHeader(point_format=point_format, version="1.4")
    header.offsets, header.scales = points[0].round(), scales
    if wkt:
        header.vlrs.append(laspy.vlrs.known.WktCoordinateSystemVlr(wkt))
    if keys:
        directory = laspy.vlrs.known.GeoKeyDirectoryVlr()
        directory.geo_keys = [laspy.vlrs.known.GeoKeyEntryStruct(key, 0, 1, value) for key, value in keys.items()]
        directory.geo_keys_header.number_of_keys = len(keys)
        header.vlrs.append(directory)
    data, file = laspy.LasData(header), io.BytesIO()
    data.x, data.y, data.z = points.T
    for name, values in fields.items():
        data[name] = values
    data.write(file)
    return file.getvalue()
