"""Clouds as rows of text, as programs really save them, and E57."""

import numpy as np
import pye57
import pytest

from nprim_models.errors import InputError
from nprim_sim_workers.worlds.clouds.reading import read_cloud

POINTS = np.random.default_rng(0).uniform(-50, 50, (300, 3)).round(3) + np.array([512_000, 5_400_000, 300])


def rows(form, points=POINTS):
    return "".join(form.format(*point, n=number) for number, point in enumerate(points))


PLAIN = "{:.3f} {:.3f} {:.3f}\n"
SAVED = {
    "plain.xyz": rows(PLAIN),
    "padded.xyz": "# a comment\n\n" + rows("  {:14.3f}\t{:14.3f}\t{:9.3f} \n") + "\n",
    "cloudcompare.txt": "//X Y Z R G B\n300\n" + rows("{:.3f} {:.3f} {:.3f} 1 2 3\n"),
    "excel.csv": "\ufeffX,Y,Z\r\n" + rows("{:.3f},{:.3f},{:.3f}\r\n") + ",,\r\n",
    "european.csv": "x;y;z\n" + rows("{:.3f};{:.3f};{:.3f}\n").replace(".", ","),
    "reordered.csv": '"intensity","Northing (m)","Easting (m)","Height"\n' + rows("7,{1:.3f},{0:.3f},{2:.3f}\n"),
    "pandas.csv": ",0,1,2\n" + rows("{n},{:.3f},{:.3f},{:.3f}\n"),
    "numbered.txt": rows("{n} {:.3f} {:.3f} {:.3f}\n"),
    "leica.pts": "".join(
        f"150\n{rows('{:.3f} {:.3f} {:.3f} -99 1 2 3' + chr(10), half)}" for half in np.split(POINTS, 2)
    ),
    "numpy.txt": rows("{:.18e} {:.18e} {:.18e}\n"),
}


@pytest.mark.parametrize("name", SAVED)
def test_each_way_of_saving_gives_the_same_points(tmp_path, name):
    (path := tmp_path / name).write_bytes(SAVED[name].encode())
    np.testing.assert_allclose(read_cloud(path).points, POINTS, atol=1e-6, rtol=0)


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("cut.xyz", rows(PLAIN)[:-22].encode(), "row 300"),
        ("cut.pts", f"400\n{rows(PLAIN)}".encode(), "claims 400"),
        ("wide.txt", rows(PLAIN).encode("utf-16"), "UTF-8"),
        ("prose.txt", b"Scanned on the 3rd, with 2 people.\n", "no row of x, y and z"),
        ("word.xyz", (rows(PLAIN) + "1 two 3\n").encode(), "other than numbers"),
        ("gps.csv", b"lat,lon,alt\n47.1,8.2,400\n", "latitudes"),
        ("cut.e57", b"ASTM-E57" + bytes(99), "damaged"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_wrong_file_is_refused_by_its_cause(tmp_path, name, content, words):
    (path := tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=words):
        read_cloud(path)


def test_the_scans_of_an_e57_file_are_each_moved_by_their_pose(tmp_path):
    near = POINTS - POINTS.mean(axis=0)
    scan = {f"cartesian{axis}": values.copy() for axis, values in zip("XYZ", near.T, strict=True)}
    with pye57.E57(str(path := tmp_path / "two.e57"), mode="w") as file:
        file.write_scan_raw(scan)
        file.write_scan_raw(scan, rotation=np.array([0.0, 0, 0, 1]), translation=np.array([10.0, 0, 1]))
    np.testing.assert_allclose(read_cloud(path).points, np.vstack([near, near * (-1, -1, 1) + (10, 0, 1)]), atol=1e-4)
