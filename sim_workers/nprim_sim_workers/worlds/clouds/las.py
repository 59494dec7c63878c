"""LAS and LAZ, through laspy."""

from typing import IO

import laspy
import numpy as np
from lazrs import LazrsError

from nprim_models.core.geometry import Array
from nprim_sim_workers.worlds.clouds import records
from nprim_sim_workers.worlds.clouds.crs import CrsRecords
from nprim_sim_workers.worlds.clouds.records import Malformed

_NOISE_CLASSES = (7, 18)  # ASPRS's low and high noise
_MAX_RECORDS = 1000  # extended ones; a greater count is damage, and reading them would take minutes
_IN_KEY = 0  # the tag location of a GeoTIFF key whose value is in the key itself
_IN_DOUBLES = 34736  # that of one whose value is in the record of doubles


def read(file: IO[bytes]) -> tuple[Array, CrsRecords]:
    """The points that the file neither withholds nor classes as noise, and what it says of their coordinates."""
    size = records.bytes_left(file)
    try:
        with laspy.open(file, closefd=False, read_evlrs=False) as reader:
            header, count, seen, kept = reader.header, reader.header.point_count, 0, 0
            min_bytes = 0.1 if header.are_points_compressed else header.point_format.size
            records.require_plausible(count, count * min_bytes <= size - header.offset_to_point_data)
            points = np.empty((count, 3))
            for chunk in reader.chunk_iterator(2**20):
                is_dropped = np.isin(chunk.classification, _NOISE_CLASSES) | np.array(chunk.withheld, bool)
                part = np.column_stack([chunk.x, chunk.y, chunk.z])[~is_dropped]
                points[kept : kept + len(part)] = part
                seen, kept = seen + len(chunk), kept + len(part)
            if 0 < header.number_of_evlrs < _MAX_RECORDS:
                reader.read_evlrs()
    except (laspy.LaspyException, LazrsError, ValueError, OverflowError, MemoryError) as error:
        raise Malformed(f"is truncated or damaged: {error}") from None
    records.require_plausible(count, seen == count)
    return points[:kept], _crs_records(header)


def _crs_records(header: laspy.LasHeader) -> CrsRecords:
    found = [*header.vlrs, *(header.evlrs or ())]
    doubles = [double.value for record in found for double in getattr(record, "doubles", ())]
    keys: dict[int, float] = {}
    for key in (key for record in found for key in getattr(record, "geo_keys", ())):
        if key.tiff_tag_location == _IN_KEY:
            keys[key.id] = key.value_offset
        elif key.tiff_tag_location == _IN_DOUBLES and key.value_offset < len(doubles):
            keys[key.id] = doubles[key.value_offset]
    texts = (record.string for record in found if isinstance(record, laspy.vlrs.known.WktCoordinateSystemVlr))
    return CrsRecords(next(filter(None, texts), ""), keys)
