"""Times the kernels that use `core/simd.py` against plain Numba: python examples/studies/simd_speed.py

It records the kernels' inputs in two tuning flights, and times both versions of each in CPU time: with this processor's
vectors and, on x86-64, with narrower ones. It takes about a minute, most of it compiling.
"""

import copy
import os
import pickle
import platform
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from nprim_models.core import overrides, simd

PROCESSORS = {
    "this processor": {},
    "AVX2, 256 bits": {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": ""},
    "SSE4.2, 128 bits": {"NUMBA_CPU_NAME": "nehalem", "NUMBA_CPU_FEATURES": ""},  # as wide as the Jetson's NEON
}
SAMPLES = 12  # calls of each kernel, spread over those
KEPT = 24  # calls of each kernel that are recorded: a copy of the map takes 4 MB
REPEATS = 20  # of those calls, in a round
ROUNDS = 15  # the two versions take turns, and the quickest round of each counts

if os.environ.get("NUMBA_CPU_NAME") == "nehalem":
    # NEON has a fused multiply-add. SSE has none and would call the C library, so both versions multiply and add.
    simd.fma = simd._new(3, simd._llvm("fmuladd"))

import plain_kernels as plain  # noqa: E402

import nprim  # noqa: E402
from nprim_flight.mapping import nearest, obstacles, range_image, views  # noqa: E402
from nprim_flight.safety import clearance, verification  # noqa: E402
from nprim_models.core.blocks import NO_PLANES, Blocks, points_within  # noqa: E402
from nprim_models.core.compiling import compiled  # noqa: E402
from nprim_models.core.geometry import row_of  # noqa: E402


@compiled
def rough_first_unseen(seen, path, radius_m, aside_m, above_m, trusted):
    probes = simd.aligned(views._PROBE_ROWS, views._PROBES * len(path))
    return views._first_unseen(seen, path, radius_m, aside_m, above_m, trusted, probes, False)


@compiled
def plain_first_unseen(seen, path, radius_m, aside_m, above_m, trusted):
    view, images, poses, order = seen
    probes = simd.aligned(views._PROBE_ROWS, views._PROBES * len(path))
    count = views._place_probes(probes, path, radius_m, aside_m, above_m)
    widening = probes[views._OUT_X : views._OUT_Y + 1].T, views._BETWEEN_RAYS_RAD, aside_m - views._LEAST_ASIDE_M
    places = probes[views._PLACE, :count].astype(np.int64)
    place = plain.first_unseen(probes, widening, places, row_of(path, 0), trusted, view, images, poses, order)
    return len(path) if place < 0 else place


def used_part(blocks):
    """A copy of a map without its spare blocks, of which there are megabytes."""
    end = -(-blocks.used // 16) * 16
    return Blocks(blocks.origin_W.copy(), blocks.centres[:, :end].copy(), blocks.points[:end].copy(), blocks.used)


def free_space_inputs(blocks, _index, _pruned_at, _returns_S, view, pose, image, certain_within_m):
    return used_part(blocks), view, pose, obstacles._free_ranges(image, view, certain_within_m), certain_within_m


def near_path_inputs(path, blocks, *_):
    centre = path[len(path) // 3].copy()
    return used_part(blocks), centre, np.linalg.norm(path - centre, axis=1).max() + 0.3, NO_PLANES, 0.0


def nearest_inputs(space, _forecast, path, _step_s, radius_m):
    """The map without its spare bricks and blocks, and the distance to which the guard looks in calm air."""
    bricks = space.bricks[: space.directory.max() + 1]
    used = space._replace(bricks=bricks, points=space.points[: bricks[np.unique(space.directory)].max() + 1])
    return used, path, radius_m + verification.MAP_MARGIN_M + verification.COMFORT_M


# For each kernel: the call that Python makes on the way to it, its inputs from that call's, and its two versions.
KERNELS = {
    "Map: a scan's range image": (
        (views, "_add"),
        lambda view, images, *others: (images[0], view, others[-1]),
        (range_image.render, plain.range_image),
    ),
    "Map: clearing what a scan sees through": (
        (obstacles, "_update"),
        free_space_inputs,
        (obstacles._fade_seen_through, plain.free_space_update),
    ),
    "Map: the points near a place": (
        (clearance, "_first_too_near"),
        near_path_inputs,
        (points_within, plain.points_within),
    ),
    "Guard: the clearances along a path": (
        (verification, "clearance_of"),
        nearest_inputs,
        (nearest.clearances_m, plain.clearances_m),
    ),
    "Map: the first unseen place": ((views, "first_unseen_in"), None, (rough_first_unseen, plain_first_unseen)),
}


def record(every=7):
    """Fly a tuning world with the default policy under each guard, and return some of each kernel's inputs."""
    calls, counts = defaultdict(list), defaultdict(int)

    def spy(name, function, inputs_of):
        def call(*arguments):
            counts[name] += 1
            if counts[name] % every == 0 and len(calls[name]) < KEPT:
                calls[name].append(copy.deepcopy(inputs_of(*arguments) if inputs_of else arguments))
            return function(*arguments)

        return call

    with ExitStack() as spies:
        for name, ((module, entry), inputs_of, _) in KERNELS.items():
            spies.enter_context(overrides.attribute(module, entry, spy(name, getattr(module, entry), inputs_of)))
        for guard in ("full", "check"):
            nprim.fly("neural-primitive", "dense", guard=guard, worlds="tuning")
    return {name: calls[name][:: 1 + len(calls[name]) // SAMPLES] for name in KERNELS}


def aligned(value):
    """The same, with its single-precision arrays on cache lines, where the product keeps them."""
    if isinstance(value, Blocks | nearest.Space):
        return type(value)(*map(aligned, value))
    if not (isinstance(value, np.ndarray) and value.dtype == np.float32):
        return value
    result = simd.aligned(1, value.size)[0, : value.size].reshape(value.shape)
    result[:] = value
    return result


def time_kernels(calls):
    for name, (*_, versions) in KERNELS.items():
        inputs, best_s = [[*map(aligned, arguments)] for arguments in calls[name]], [np.inf, np.inf]
        for _ in range(ROUNDS):
            for index, version in enumerate(versions):
                began_s = time.process_time()
                for arguments in inputs * REPEATS:
                    version(*arguments)
                best_s[index] = min(best_s[index], (time.process_time() - began_s) / (REPEATS * len(inputs)))
        vector_us, plain_us = 1e6 * np.array(best_s)
        print(f"  {name:42}{vector_us:9.1f} us{plain_us:9.1f} us plain{plain_us / vector_us:6.1f} x", flush=True)


def main():
    if sys.argv[1:]:
        return time_kernels(pickle.loads(Path(sys.argv[1]).read_bytes()))
    with tempfile.TemporaryDirectory() as folder:
        (calls := Path(folder, "calls")).write_bytes(pickle.dumps(record()))
        for name, variables in [*PROCESSORS.items()][: None if platform.machine() == "x86_64" else 1]:
            print(name, flush=True)
            cache = {"NUMBA_CACHE_DIR": str(Path(folder, name))} if variables else {}
            subprocess.run([sys.executable, __file__, calls], env=os.environ | variables | cache, check=True)


if __name__ == "__main__":
    main()
