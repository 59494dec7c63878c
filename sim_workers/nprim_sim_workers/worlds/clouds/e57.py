"""E57, through pye57. Each of a file's scans is moved by its own pose."""

from pathlib import Path

import numpy as np
import pye57

from nprim_models.core.geometry import Array
from nprim_sim_workers.worlds.clouds import records
from nprim_sim_workers.worlds.clouds.records import Malformed


def read(path: Path) -> Array:
    """Return the valid points (n, 3) of all scans."""
    try:
        with pye57.E57(str(path)) as file:
            counts = [file.get_header(index).point_count for index in range(file.scan_count)]
            records.require_plausible(sum(counts), fits_file=True)
            scans = [file.read_scan(index, ignore_missing_fields=True) for index, count in enumerate(counts) if count]
    except pye57.libe57.E57Exception as error:
        raise Malformed(f"is truncated or damaged: {str(error).splitlines()[0]}") from None
    return np.vstack([np.empty((0, 3)), *(np.column_stack([one[f"cartesian{a}"] for a in "XYZ"]) for one in scans)])
