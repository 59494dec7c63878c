"""LAS and LAZ, through laspy."""

import re
from typing import IO

import laspy
import numpy as np
from lazrs import LazrsError

from nprim_models.geometry import Array
from nprim_sim_workers.clouds import records
from nprim_sim_workers.clouds.records import Malformed

_MODEL_KEY, _GEOGRAPHIC, _UNIT_KEYS, _FEET = 1024, 2, (3076, 4099), (9002, 9003)  # GeoTIFF's
_NOISE_CLASSES, _MOST_RECORDS = (7, 18), 1000


def read(file: IO[bytes]) -> tuple[Array, Array, str]:
    """The points, which of them the file marks as noise, and their unit."""
    size = records.bytes_left(file)
    try:
        with laspy.open(file, closefd=False, read_evlrs=False) as reader:
            header, count, filled = reader.header, reader.header.point_count, 0
            least_bytes = 0.1 if header.are_points_compressed else header.point_format.size
            records.require_plausible(count, count * least_bytes <= size - header.offset_to_point_data)
            points, is_noise = np.empty((count, 3)), np.empty(count, bool)
            for chunk in reader.chunk_iterator(2**20):
                part, filled = slice(filled, filled + len(chunk)), filled + len(chunk)
                points[part], is_noise[part] = (
                    np.column_stack([chunk.x, chunk.y, chunk.z]),
                    np.isin(chunk.classification, _NOISE_CLASSES),
                )
            if 0 < header.number_of_evlrs < _MOST_RECORDS:
                reader.read_evlrs()
    except (laspy.LaspyException, LazrsError, ValueError, OverflowError, MemoryError) as error:
        raise Malformed(f"is truncated or damaged: {error}") from None
    records.require_plausible(count, filled == count)
    return points, is_noise, _unit(header)


def _unit(header: laspy.LasHeader) -> str:
    keys = {key.id: key.value_offset for record in header.vlrs for key in getattr(record, "geo_keys", ())}
    text = "".join(getattr(record, "string", "") for record in [*header.vlrs, *(header.evlrs or ())])
    if any(keys.get(key) in _FEET for key in _UNIT_KEYS) or re.search(r'UNIT\["[^"]*f(oo|ee)t', text, re.IGNORECASE):
        return "feet"
    return "degrees" if keys.get(_MODEL_KEY) == _GEOGRAPHIC or text.startswith("GEOGC") else "metres"
