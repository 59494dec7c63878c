"""Compares the PLY reader with trimesh's, in CPU time, memory and results: python examples/studies/ply_speed.py"""

import tempfile
import time
import tracemalloc
from pathlib import Path

import numpy as np
from trimesh.exchange.ply import load_ply

from nprim_sim_workers.worlds.clouds.reading import read_cloud

XYZ = "property float x\nproperty float y\nproperty float z\n"
FACES = "property list uchar int vertex_indices\n"


def ply(encoding, vertices, body, faces=0):
    elements = f"element vertex {vertices}\n{XYZ}" + (f"element face {faces}\n{FACES}" if faces else "")
    return f"ply\nformat {encoding} 1.0\n{elements}end_header\n".encode() + body


def faces_of(corners):
    rows = np.zeros(len(corners), [("count", "u1"), ("corners", "<i4", corners.shape[1])])
    rows["count"], rows["corners"] = corners.shape[1], corners
    return rows.tobytes()


def files(count=1_000_000):
    rng, binary = np.random.default_rng(0), "binary_little_endian"
    points = rng.uniform(0, 100, (count, 3))
    packed, triangles = points.astype("<f4").tobytes(), faces_of(rng.integers(0, count, (count, 3)))
    text = ("%.3f %.3f %.3f\n" * count % tuple(points.ravel())).encode()
    yield "10 million points, binary", ply(binary, 10 * count, 10 * packed)
    yield "1 million points, text", ply("ascii", count, text)
    yield "1 million triangles, binary", ply(binary, count, packed + triangles, count)
    yield "The same and one quad", ply(binary, count, packed + triangles + faces_of(np.arange(4)[None]), count + 1)
    yield "Text with 2 of its 3 rows", ply("ascii", 3, b"0.0 0.0 0.0\n1.0 1.0 1.0\n")
    yield "Text in survey coordinates", ply("ascii", 1, b"500000.01 5400000.21 301.03\n")


def with_trimesh(path):
    with path.open("rb") as file:
        return load_ply(file, fix_texture=False, skip_materials=True)["vertices"].astype(float)


def measured(read, path):
    try:
        times_s = []
        for _ in range(3):
            began_s = time.process_time()
            points = read(path)
            times_s.append(time.process_time() - began_s)
    except Exception as error:
        return f"refused: {error}"
    tracemalloc.start()
    read(path)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return f"{min(times_s):.3f} s, {peak / 1e6:.0f} MB, {len(points):,} points, the first at y = {points[0, 1]:.2f}"


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        for name, content in files():
            (path := Path(folder, "cloud.ply")).write_bytes(content)
            print(f"{name}\n  ours:    {measured(lambda path: read_cloud(path).points, path)}")
            print(f"  trimesh: {measured(with_trimesh, path)}", flush=True)
