"""Meshes as modelling and photogrammetry programs save them."""

import struct

import numpy as np
import pytest
import trimesh
from hypothesis import given, strategies

from nprim_models.errors import InputError
from nprim_sim_workers.worlds.clouds.reading import read_cloud

ENCODINGS = ["ascii", "binary_little_endian", "binary_big_endian"]
# A wall 6 m long and 3 m high, with a doorway 2 m square, and then a floor and a gable.
WALL = [(0, 0, 0), (2, 0, 0), (2, 0, 2), (4, 0, 2), (4, 0, 0), (6, 0, 0), (6, 0, 3), (0, 0, 3)]
POINTS = [*WALL, (6, 4, 0), (0, 4, 0), (3, 0, 5)]
FACES = [list(range(8)), [0, 5, 8, 9], [7, 6, 10], [0, 1]]
HEADER = """ply
format {} 1.0
element material 2
property list ushort uchar name
element vertex {}
property float x
property list uchar short views
property double y
property float z
element face {}
property uchar flags
property list uchar float texcoord
property list int uint vertex_indices
property int texnumber
element edge 1
property list uchar int ends
end_header
"""


def mesh(encoding, points=POINTS, faces=FACES):
    rows = [("H3B", 3, 1, 2, 3), ("H", 0)]
    rows += [(f"fB{i % 3}hdf", x, i % 3, *[7] * (i % 3), y, z) for i, (x, y, z) in enumerate(points)]
    rows += [(f"BB6fi{len(face)}Ii", 1, 6, *[0.5] * 6, len(face), *face, 0) for face in faces]
    rows += [("B2i", 2, 0, 1)]
    header = HEADER.format(encoding, len(points), len(faces))
    if encoding == "ascii":
        return (header + "".join(" ".join(map(str, row[1:])) + "\r\n" for row in rows)).encode()
    return header.encode() + b"".join(struct.pack("<>"["big" in encoding] + kinds, *row) for kinds, *row in rows)


def read(folder, content):
    (folder / "a.ply").write_bytes(content)
    return read_cloud(folder / "a.ply")


def area(cloud):
    a, b, c = cloud.points[cloud.triangles].transpose(1, 0, 2)
    return np.linalg.norm(np.cross(b - a, c - a), axis=1).sum() / 2


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_polygons_among_other_lists_and_elements(tmp_path, encoding):
    cloud = read(tmp_path, mesh(encoding))
    np.testing.assert_array_equal(cloud.points, POINTS)
    assert area(cloud) == pytest.approx(14 + 24 + 6)


@pytest.mark.parametrize("way", [1, -1])
@pytest.mark.parametrize("first", range(8))
def test_a_doorway_in_a_polygon_stays_open(tmp_path, first, way):
    cloud = read(tmp_path, mesh("ascii", WALL, [np.roll(range(8), first)[::way].tolist()]))
    assert area(cloud) == pytest.approx(14)
    assert np.abs(cloud.surfaces() - (3, 0, 1)).max(axis=1).min() > 0.99


def test_a_polygon_with_a_thousand_corners(tmp_path):
    angles, radii = np.linspace(0, 2 * np.pi, 1000, endpoint=False), np.tile([1.0, 2.0], 500)
    star = np.column_stack([radii * np.cos(angles), radii * np.sin(angles), 0 * angles]).tolist()
    cloud = read(tmp_path, mesh("binary_big_endian", star, [range(1000)]))
    assert area(cloud) == pytest.approx(1000 * np.sin(angles[1]), rel=1e-4)


@pytest.mark.parametrize("encoding", ["ascii", "binary"])
def test_a_mesh_that_trimesh_writes_is_read_as_trimesh_reads_it(tmp_path, encoding):
    sphere = trimesh.creation.icosphere(subdivisions=2, radius=7.3)
    sphere.visual.vertex_colors = np.random.default_rng(0).integers(0, 256, (len(sphere.vertices), 4))
    cloud = read(tmp_path, sphere.export(file_type="ply", encoding=encoding, vertex_normal=True))
    theirs = trimesh.load(tmp_path / "a.ply", process=False)
    np.testing.assert_array_equal(cloud.points.astype(np.float32), theirs.vertices)
    np.testing.assert_array_equal(cloud.triangles, theirs.faces)


@given(encoding=strategies.sampled_from(ENCODINGS), share=strategies.floats(0, 0.9))
def test_a_truncated_mesh_is_refused(tmp_path_factory, encoding, share):
    header, end, body = mesh(encoding).partition(b"end_header\n")
    with pytest.raises(InputError, match="truncated"):
        read(tmp_path_factory.mktemp("cut"), header + end + body[: int(share * len(body))])


@given(encoding=strategies.sampled_from(ENCODINGS), place=strategies.integers(0, 999), byte=strategies.integers(0, 255))
def test_a_damaged_mesh_gives_a_cloud_or_a_message(tmp_path_factory, encoding, place, byte):
    content = bytearray(mesh(encoding))
    content[place % len(content)] = byte
    try:
        cloud = read(tmp_path_factory.mktemp("damaged"), content)
        assert cloud.points[cloud.triangles].shape[1:] == (3, 3)
    except InputError as error:
        assert "a.ply" in str(error)
