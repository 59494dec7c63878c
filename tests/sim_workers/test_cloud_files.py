import io
import json
import struct
from pathlib import Path

import laspy
import lzf
import numpy as np
import pytest
from hypothesis import given, strategies

from nprim_models.errors import InputError
from nprim_orchestrator.commands.world import info
from nprim_orchestrator.commands.world_choice import Choice
from nprim_sim_workers.worlds.clouds.reading import Cloud, read_cloud
from rigs import rngs

SHARED = Path(__file__).parents[3] / "shared/data"
SPELLS_DATA = struct.unpack("<f", b"DATA")[0]
POINTS = np.array([[SPELLS_DATA, 2, 3], [-4.5, 5.25, 6], [np.nan, 0, 0], [7, 8, -9.125]])
SURVEY = np.array([[500_000.01, 5_400_000.02, 301.03], [500_010.04, 5_400_020.05, 299.06]] * 50)


def pcd(encoding, points=POINTS, kind="f4", line_end="\n"):
    """Organised, with padding on both sides of the coordinates."""
    size, count = np.dtype(kind).itemsize, len(points)
    lines = ["# DATA, in a comment", "VERSION .5", "FIELDS _  x y   z _ ring", f"SIZE 1 {size} {size} {size} 1 2"]
    lines += [
        "TYPE U F F F U U",
        "COUNT 3 1 1 1 2 1",
        f"WIDTH {count // 2}",
        "HEIGHT 2",
        f"POINTS {count}",
        f"DATA {encoding}",
    ]
    header = "".join(line + line_end for line in lines).encode()
    if encoding == "ascii":
        return header + "".join(f"0 0 0  {x!r}\t{y!r} {z!r} 0 0 1{line_end}" for x, y, z in points.tolist()).encode()
    if encoding == "binary":
        return header + b"".join(bytes(3) + point.astype(kind).tobytes() + bytes(4) for point in points)
    fields = points.T.astype(kind).tobytes() + bytes(2 * count)
    packed = lzf.compress(fields, 2 * len(fields))
    return header + struct.pack("<II", len(packed), len(fields)) + packed


def ply(encoding, points=POINTS, faces=()):
    order = ">" if "big" in encoding else "<"
    properties = "property uchar red\n" + "".join(f"property double {axis}\n" for axis in "xyz")
    header = f"ply\nformat {encoding} 1.0\ncomment end_header is below\nelement vertex {len(points)}\n{properties}"
    header += f"element face {len(faces)}\nproperty list uchar int vertex_indices\nend_header\n"
    if encoding == "ascii":
        rows = [*([7, *point] for point in points.tolist()), *([len(face), *face] for face in faces)]
        return (header + "".join(" ".join(map(repr, row)) + "\n" for row in rows)).encode()
    body = [struct.pack(f"{order}B3d", 7, *point) for point in points]
    return header.encode() + b"".join(body + [struct.pack(f"{order}B{len(face)}i", len(face), *face) for face in faces])


def las(compress, points=SURVEY):
    header = laspy.LasHeader(point_format=6, version="1.4")
    header.offsets, header.scales = points[0].round(), [0.001] * 3
    data, file = laspy.LasData(header), io.BytesIO()
    data.x, data.y, data.z = points.T
    data.write(file, do_compress=compress)
    return file.getvalue()


def read(folder, name, content):
    (folder / name).write_bytes(content)
    return read_cloud(folder / name)


SURVEY_FILES = {
    **{f"{encoding}.pcd": pcd(encoding, SURVEY, "f8") for encoding in ("ascii", "binary", "binary_compressed")},
    **{f"{encoding}.PLY": ply(encoding, SURVEY) for encoding in ("ascii", "binary_little_endian", "binary_big_endian")},
    "a.las": las(False),
    "a.laz": las(True),
}


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
@pytest.mark.parametrize("encoding", ["ascii", "binary", "binary_compressed"])
def test_an_awkward_pcd_gives_the_right_points(tmp_path, encoding, line_end):
    np.testing.assert_array_equal(read(tmp_path, "a.pcd", pcd(encoding, line_end=line_end)).points, POINTS)


@pytest.mark.parametrize("name", SURVEY_FILES)
def test_centimetres_survive_survey_coordinates(tmp_path, name):
    np.testing.assert_allclose(read(tmp_path, name, SURVEY_FILES[name]).points, SURVEY, rtol=0, atol=1e-6)


@given(name=strategies.sampled_from(list(SURVEY_FILES)), share=strategies.floats(0, 0.9))
def test_a_truncated_file_is_never_part_of_a_cloud(tmp_path_factory, name, share):
    content = SURVEY_FILES[name]
    with pytest.raises(InputError, match=r"truncated|header|empty"):
        read(tmp_path_factory.mktemp("cut"), name, content[: int(share * len(content))])


@given(
    name=strategies.sampled_from(list(SURVEY_FILES)[:6]),
    place=strategies.integers(0, 260),
    byte=strategies.integers(0, 255),
)
def test_a_damaged_header_gives_a_cloud_or_a_message(tmp_path_factory, name, place, byte):
    content = bytearray(SURVEY_FILES[name])
    content[place % len(content)] = byte
    try:
        assert read(tmp_path_factory.mktemp("damaged"), name, content).points.shape[1] == 3
    except InputError as error:
        assert name in str(error)


@pytest.mark.parametrize("name", SURVEY_FILES)
def test_a_header_that_claims_billions_is_refused_before_any_memory_is_taken(tmp_path, name):
    content = (
        SURVEY_FILES[name].replace(b"POINTS 100", b"POINTS 9000000000").replace(b"vertex 100", b"vertex 9000000000")
    )
    if ".la" in name:
        content = content[:247] + struct.pack("<Q", 9_000_000_000) + content[255:]
    with pytest.raises(InputError, match="claims 9,000,000,000 points"):
        read(tmp_path, name, content)


@pytest.mark.parametrize("encoding", ["ascii", "binary_big_endian"])
def test_a_meshs_faces_are_surfaces(tmp_path, encoding):
    square = np.array([[0, 0, 1], [2, 0, 1], [2, 2, 1], [0, 2, 1]], float)
    surfaces = read(tmp_path, "a.ply", ply(encoding, square, [(0, 1, 2), (0, 2, 3)])).surfaces()
    assert np.histogram2d(*surfaces[:, :2].T, bins=20)[0].all()


def test_an_element_between_vertices_and_faces_is_passed_over(tmp_path):
    vertices = "element vertex 3\nproperty float x\nproperty float y\nproperty float z\n"
    others = "element edge 1\nproperty int a\nelement face 1\nproperty list uchar int vertex_indices\n"
    text = f"ply\nformat ascii 1.0\n{vertices}{others}end_header\n0 0 0\n1 0 0\n0 1 0\n7\n3 0 1 2\n"
    assert len(read(tmp_path, "mesh.ply", text.encode()).surfaces()) > 10


def test_info_counts_finite_points(tmp_path, capsys):
    (tmp_path / "a.pcd").write_bytes(pcd("binary"))
    info(str(tmp_path / "a.pcd"), Choice(), as_json=True)
    assert json.loads(capsys.readouterr().out) == {"points": 3, "min": [-4.5, 2, -9.125], "max": [SPELLS_DATA, 8, 6]}


@pytest.mark.skipif(not SHARED.exists(), reason="the public sample files are not at hand")
def test_files_from_other_programs():
    counts = {
        "car6.pcd": 10_031,
        "FSite8_red2-utm.pcd": 21_714,
        "source.ply": 69_792,
        "simple.copc.laz": 1065,
        "cube.ply": 24,
    }
    clouds = {}
    for path in SHARED.glob("clouds/*/*.[pl][cla][dysz]"):
        if path.name not in ("ascii_empty.pcd", "ascii_invalid_header.pcd"):
            clouds[path.name] = read_cloud(path).finite
    assert {name: len(clouds[name]) for name in counts} == counts
    for name in ("binary.pcd", "binary_compressed.pcd", "ascii_with_underscore.pcd"):
        np.testing.assert_allclose(clouds[name], clouds["ascii.pcd"], atol=1e-6)


@given(rngs)
def test_a_face_of_any_shape_is_filled_without_holes_or_waste(rng):
    corners = rng.normal(0, 1, (3, 3))
    corners[2] = corners[1] + 10 ** rng.uniform(-3, 0) * corners[2]
    points = Cloud(corners, rng.permutation(3)[None]).surfaces()
    inside = rng.dirichlet(np.ones(3), 100) @ corners
    assert np.linalg.norm(inside[:, None] - points, axis=2).min(axis=1).max() < 0.07
    shortest_m, _, longest_m = np.sort(np.linalg.norm(corners - np.roll(corners, 1, axis=0), axis=1))
    assert len(points) < 3 + (longest_m / 0.07 + 2) * (shortest_m / 0.14 + 3)
