"""Points as rows of text: XYZ, TXT, CSV and PTS, as scanners, CloudCompare and spreadsheets save them."""

import io
import re
from itertools import islice
from typing import IO

import numpy as np
import pandas as pd

from nprim_models.core.geometry import Array
from nprim_sim_workers.worlds.clouds import records
from nprim_sim_workers.worlds.clouds.records import MAX_POINTS, Malformed

_HEAD_LINES = 200  # by which the layout is judged
_NAMES = (("x", "e", "east", "easting"), ("y", "n", "north", "northing"), ("z", "h", "height", "elevation", "elev"))
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|nan|[-+]?inf", re.IGNORECASE)
_SPACES = r"\s+"


def read(file: IO[bytes], has_counts: bool) -> Array:
    """Return the points (n, 3).

    Args:
        file: In UTF-8.
        has_counts: Whether a line with one number announces a scan of that many rows, as in PTS.
    """
    text = io.TextIOWrapper(file, "utf-8-sig")
    try:
        head = list(islice(text, _HEAD_LINES))
        first, separator = _first_row(head)
        rows = [_fields(line, separator) for line in head[first:]]
        columns = _columns(head[:first], separator, rows)
        has_commas = separator != "," and any("," in field for row in rows for field in row)
        text.seek(0)
        table = pd.read_csv(
            text,
            sep=separator,
            decimal="," if has_commas else ".",
            header=None,
            names=range(len(rows[0])),
            usecols={0, *columns},
            index_col=False,
            skiprows=first,
            comment="#",
            skipinitialspace=True,
            keep_default_na=False,
            na_values=[""],
            nrows=MAX_POINTS + 1,
            low_memory=False,
        )
    except UnicodeDecodeError:
        raise Malformed("is not UTF-8 text; save it as UTF-8") from None
    except pd.errors.ParserError as error:
        raise Malformed(f"is damaged: {error}") from None
    records.require_plausible(len(table), fits_file=True)
    are_empty = table.isna()
    is_count = ~are_empty[0] & are_empty.drop(columns=0).all(axis=1) & has_counts
    is_point = ~(is_count | are_empty.all(axis=1))
    if (is_short := is_point & are_empty[columns].any(axis=1)).any():
        raise Malformed(f"is truncated or damaged: its row {is_short.argmax() + 1:,} of numbers lacks x, y or z")
    try:
        values = table if not has_commas else table.replace(",", ".", regex=True)
        points = values.loc[is_point, columns].to_numpy(float, copy=True)
        counts = [*(int(line) for line in head[:first] if line.strip().isdecimal()), *table[0][is_count].astype(float)]
    except ValueError as error:
        raise Malformed(f"is damaged: one of its rows holds something other than numbers ({error})") from None
    if has_counts and counts:
        records.require_plausible(int(sum(counts)), sum(counts) <= len(points))
    return points


def _fields(line: str, separator: str) -> list[str]:
    return [field.strip().strip('"') for field in re.split(separator, line.partition("#")[0].strip(" \r\n"))]


def _first_row(head: list[str]) -> tuple[int, str]:
    """Return the number of the first line that has three numbers, and what separates them."""
    for number, line in enumerate(head):
        for separator in (";", ",", "\t", _SPACES):
            fields = _fields(line, separator)
            # With decimal commas between spaces, cutting at the commas leaves fields that are no numbers.
            is_cut_well = all(_is_number(field) or not _has_two(field) for field in fields)
            is_prose = separator == _SPACES and not any(map(_is_number, fields[:2]))
            are_labels = [field for field in fields if field] == [*map(str, range(sum(map(bool, fields))))]  # pandas's
            if sum(map(_is_number, fields)) >= 3 and is_cut_well and not (is_prose or are_labels):
                return number, separator
    raise Malformed(f"has no row of x, y and z in its first {_HEAD_LINES} lines")


def _is_number(field: str) -> bool:
    return bool(_NUMBER.fullmatch(field))


def _has_two(field: str) -> bool:
    return sum(map(_is_number, field.split())) > 1


def _columns(above: list[str], separator: str, rows: list[list[str]]) -> list[int]:
    """Return the columns of x, y and z: those that a header names, or else the first three that hold numbers."""
    for line in above[::-1]:
        cells = _fields(line.lower().lstrip("#/ "), separator)
        names = [re.sub(r"^(points?|position|pos|coord)[._: ]?|[\s_]*[(\[].*|[\s_]m$", "", cell) for cell in cells]
        found = [next((names.index(name) for name in axis if name in names), -1) for axis in _NAMES]
        if min(found) >= 0 and max(found) < len(rows[0]):
            return found
        if {"lat", "latitude"} & set(names):
            raise Malformed("has latitudes and longitudes; project it to metres, or save it as LAS with its system")
    numeric = [column for column, field in enumerate(rows[0]) if _is_number(field)]
    firsts = [row[numeric[0]] for row in rows if len(row) == len(rows[0])]
    is_numbered = len(firsts) > 2 and all(map(str.isdecimal, firsts)) and (np.diff(np.array(firsts, int)) == 1).all()
    if is_numbered and len(numeric) > 3:
        return numeric[1:4]
    return numeric[:3]
