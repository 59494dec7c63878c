"""A scan's unit and up axis: read from its file or its scenario, or else checked."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from pyproj import CRS, Geod, Transformer

from nprim_models.errors import InputError
from nprim_models.planners.fence import Fence
from nprim_sim_workers.worlds.clouds.reading import read_cloud
from nprim_sim_workers.worlds.clouds.voxelising import voxelise
from rigs import resolved
from scans import ROUTE, box, las, sheet, sloped, wood, write_scenario

SHARED = Path(__file__).parents[3] / "shared/data"
DRY_RUN = "bench --dry-run --planners expert --scenarios"
FOOT, SURVEY_FOOT = 0.3048, 1200 / 3937
SAVED_AS = {
    'unit = "cm"': lambda points: points * 100,
    'unit = "mm"': lambda points: points * 1000,
    'up = "y"': lambda points: points[:, [0, 2, 1]] * (1, 1, -1),
    'up = "-z"': lambda points: points * (1, -1, -1),
}
CAUSES = dict(zip(SAVED_AS, ["centimetres.*unit", "millimetres.*unit", 'up = "y"', 'up = "-z"'], strict=True))


def site_hash(scenario):
    return resolved(planners=["expert"], scenarios=[scenario]).trials[0].scenario.site_sha256


@pytest.mark.parametrize("key", SAVED_AS)
@pytest.mark.parametrize("slope", [0.0, 0.3])
def test_another_unit_or_axis_is_refused_with_its_key(command, tmp_path, key, slope):
    write_scenario(tmp_path, SAVED_AS[key](sloped(wood(), slope, slope / 2)))
    for name in ("site.toml", "site.pcd"):
        assert re.search(CAUSES[key], command(f"{DRY_RUN} {name}", is_refused=True))


@pytest.mark.parametrize("keys", [*([key] for key in SAVED_AS), ['unit = "mm"', 'up = "y"']])
def test_with_its_key_the_world_is_the_clean_one(tmp_path, keys):
    points = wood()
    for key in keys:
        points = SAVED_AS[key](points)
    saved = write_scenario(tmp_path, points, "\n".join([*keys, ROUTE]), "saved")
    assert site_hash(saved) == site_hash(write_scenario(tmp_path, wood()))


@pytest.mark.parametrize("sign", [1, -1])
def test_a_scan_with_x_upright_is_refused(command, tmp_path, sign):
    write_scenario(tmp_path, wood()[:, [2, 0, 1]] * (sign, sign, 1))
    assert "ground across x" in command(f"{DRY_RUN} site.toml", is_refused=True)


def test_a_small_mesh_in_centimetres_is_refused(command, tmp_path):
    """A door on a strip of floor, which is small enough to be filled with points as if it were in metres."""
    corners = "0 0 0\n40 0 0\n40 40 0\n0 40 0\n40 40 210\n40 0 210\n"
    header = "ply\nformat ascii 1.0\nelement vertex 6\n" + "".join(f"property float {axis}\n" for axis in "xyz")
    header += "element face 2\nproperty list uchar int vertex_indices\nend_header\n"
    (tmp_path / "a.ply").write_text(f"{header}{corners}4 0 1 2 3\n4 1 2 4 5\n")
    assert re.search("centimetres.*unit", command(f"{DRY_RUN} a.ply", is_refused=True))


def test_degrees_are_refused(command, tmp_path):
    (tmp_path / "a.las").write_bytes(las(wood() * (1.3e-5, 9e-6, 1) + (8.5, 47.4, 0), scales=(1e-7, 1e-7, 1e-3)))
    assert re.search("degrees.*unit", command(f"{DRY_RUN} a.las", is_refused=True))


def test_a_stated_key_settles_the_question(command, tmp_path):
    stops = "start = [1, 1, 9]\ngoal = [9, 1, 9]\n"
    write_scenario(tmp_path, SAVED_AS['up = "-z"'](wood()), f'up = "z"\n{stops}')
    assert "18.1 x 12.1 x 6" in command(f"{DRY_RUN} site.toml")
    write_scenario(tmp_path, sheet((0, 100), (0, 100), 0, 5), f'unit = "m"\n{stops}')
    assert "1.6 m cubes" in command(f"{DRY_RUN} site.toml")


def test_a_run_says_once_how_large_each_scan_is(command, tmp_path):
    write_scenario(tmp_path, wood() / FOOT, f'unit = "ft"\n{ROUTE}')
    (tmp_path / "run.toml").write_text("scenarios = ['site.toml']\nsweep.scenario.tolerance_m = [0.5, 1]")
    printed = command("bench run.toml --dry-run --planners expert,straight")
    assert len(re.findall(r"site.pcd: 18\.?\d? x 12\.?\d? x 6 m .* 0.1 m cubes", printed)) == 1


GOOD = {
    "a bare field": lambda: sheet((0, 30), (0, 15), 0, 0.2),
    "a room": lambda: box(12, 8, 3),
    "a corridor": lambda: box(30, 2, 3),
    "a shaft": lambda: box(5, 5, 25, step=0.15),
    "a street": lambda: box(40, 6, 20, has_lid=False, step=0.2),
    "a facade": lambda: np.vstack([sheet((0, 30), (0, 8), 0, 0.15), sheet((0, 30), 8, (0, 20), 0.15)]),
    "a cliff": lambda: np.vstack(
        [sheet((0, 20), y, z, 0.15) for y, z in [((0, 4), 0), (4, (0, 8)), ((4, 24), 8)]],
    ),
    "a tower": lambda: np.vstack([sheet((-12, 12), (-12, 12), 0, 0.25), box(3, 3, 170, step=0.25)]),
    "trunks without ground": lambda: wood()[wood()[:, 2] > 0],
    "a mountainside from the air": lambda: sloped(sheet((0, 400), (0, 400), 900, 2.5), 0.2, 0.7),
    "a table top": lambda: box(0.8, 0.5, 0.3, step=0.01),
}


@pytest.mark.parametrize("kind", GOOD)
def test_a_good_scan_is_not_refused(tmp_path, kind):
    write_scenario(tmp_path, points := GOOD[kind]())
    site = voxelise(tmp_path / "site.pcd", Fence(), None, ())
    assert np.ptp(site.voxels.box, axis=0) == pytest.approx(np.ptp(points, axis=0), abs=7 * site.voxels.cell_m)


@pytest.mark.skipif(not SHARED.exists(), reason="the public scans are not at hand")
def test_real_scans_pass_and_are_refused_when_turned(tmp_path):
    for name in ("pcl_data/FSite8_red2-utm.pcd", "small_gicp/source.ply", "pcl/car6.pcd", "laspy/vegetation_1_3.las"):
        assert voxelise(SHARED / "clouds" / name, Fence(), None, ()).voxels.bricks.any()
    points = read_cloud(SHARED / "forests/treels/pine_plot.laz").points
    for key, saved_as in SAVED_AS.items():
        with pytest.raises(InputError, match=CAUSES[key]):
            site_hash(write_scenario(tmp_path, saved_as(points)))


CORNERS = np.array([[1000.0, 2000, 10], [1030, 2020, 40]])


@pytest.mark.parametrize(
    ("records", "units_m"),
    [
        ({"keys": {1024: 1, 3072: 2263}}, (SURVEY_FOOT, SURVEY_FOOT)),
        ({"keys": {1024: 1, 3072: 2263, 4096: 5703}}, (SURVEY_FOOT, 1)),
        ({"keys": {1024: 1, 3072: 26910, 4099: 9002}}, (1, FOOT)),
        ({"keys": {1024: 1, 3072: 26910, 4096: 5703, 4099: 9003}}, (1, SURVEY_FOOT)),
        ({"keys": {1024: 1, 2048: 4269, 3072: 32767, 3076: 9002}}, (FOOT, FOOT)),
        ({"keys": {1024: 1, 2048: 4269, 3072: 32767}}, (1, 1)),
        ({"wkt": CRS("EPSG:2992").to_wkt("WKT1_ESRI")}, (FOOT, FOOT)),
        ({"wkt": CRS("EPSG:2991+6360").to_wkt("WKT1_GDAL")}, (1, SURVEY_FOOT)),
        ({"wkt": CRS("EPSG:2263+5703").to_wkt()}, (SURVEY_FOOT, 1)),
        ({"wkt": CRS("EPSG:32632").to_wkt(), "keys": {1024: 1, 3072: 2263}}, (1, 1)),
        ({"wkt": 'LOCAL_CS["site",UNIT["foot",0.3048]]'}, (FOOT, FOOT)),
        ({"wkt": "unknown"}, (1, 1)),
    ],
)
def test_a_las_files_own_units_are_converted(command, tmp_path, records, units_m):
    (tmp_path / "a.las").write_bytes(las(CORNERS, **records))
    found = json.loads(command("world info a.las --json"))
    np.testing.assert_allclose([found["min"], found["max"]], CORNERS * np.repeat(units_m, [2, 1]), rtol=1e-9)


@pytest.mark.parametrize(
    ("name", "keys"),
    [
        ("EPSG:4326+5773", None),
        ("EPSG:4269", {1024: 2, 2048: 4269}),
        *((f"EPSG:{code}", None) for code in (3857, 3994, 4087, 4978)),
    ],
)
def test_global_coordinates_become_metres_east_and_north(command, tmp_path, name, keys):
    east, north, _ = Geod(ellps="WGS84").fwd([10.7] * 3, [60.1] * 3, [0, 90, 0], [0, 30, 20])
    source = CRS(name).sub_crs_list[0] if "+" in name else name
    points = np.column_stack(Transformer.from_crs(4979, source, always_xy=True).transform(east, north, [5, 5, 12]))
    scales = (1e-8, 1e-8, 1e-3) if CRS(name).is_geographic else (1e-3,) * 3
    (tmp_path / "a.las").write_bytes(las(points, None if keys else CRS(name).to_wkt(), keys, scales))
    found = json.loads(command("world info a.las --json"))
    np.testing.assert_allclose([found["min"], found["max"]], [[0, 0, 5], [30, 20, 12]], atol=0.01)
    assert "latitude 60.1, longitude 10.7" in command("world info a.las")


def test_a_scenarios_stops_are_in_the_converted_metres_and_its_unit_wins(command, tmp_path):
    (tmp_path / "a.las").write_bytes(las((wood() + (3e5, 6e4, 20)) / SURVEY_FOOT, keys={1024: 1, 3072: 2263}))
    text = 'cloud = "a.las"\nstart = [300001, 60000, 22]\ngoal = [300017, 60000, 22]\n'
    for name, key in {"own": "", "same": 'unit = "ft"', "other": 'unit = "m"'}.items():
        (tmp_path / f"{name}.toml").write_text(text + key)
    assert site_hash("own.toml") == site_hash("same.toml")
    assert "far from the scan" in command(f"{DRY_RUN} other.toml", is_refused=True)


def test_feet_in_a_system_that_cannot_be_read_need_the_key(tmp_path):
    (tmp_path / "a.las").write_bytes(las(CORNERS, 'PROJCS["x",UNIT["US survey foot",0.3048]]'))
    with pytest.raises(InputError, match='unit = "ft"'):
        read_cloud(tmp_path / "a.las")
    np.testing.assert_allclose(read_cloud(tmp_path / "a.las", "ft").points, CORNERS * FOOT)


@pytest.mark.parametrize("point_format", [1, 6])
def test_withheld_points_and_noise_do_not_count(command, tmp_path, point_format):
    points, marks = np.arange(15.0).reshape(5, 3), {"withheld": [1, 0, 0, 1, 0], "classification": [2, 2, 1, 1, 7]}
    (tmp_path / "a.las").write_bytes(las(points, point_format=point_format, **marks))
    assert json.loads(command("world info a.las --json")) == {"points": 2, "min": [3, 4, 5], "max": [6, 7, 8]}
