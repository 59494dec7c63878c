"""A user's own world generator, named as `module:Name`, and the checks on what it returns.

It always runs from its packed code, so that the driver, every worker and a later replay make the same worlds.
"""

import copy
import hashlib
import io
import sys
import tempfile
import traceback
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import Field, field_validator

from nprim_models.core import overrides
from nprim_models.core.geometry import Array
from nprim_models.core.plugins import is_plugin_name, load_plugin, unpack_plugin
from nprim_models.errors import InputError, shortened
from nprim_models.planners.fence import Fence
from nprim_sim_workers.worlds.connectivity import require_connected
from nprim_sim_workers.worlds.generator import Layout, WorldGenerator, WorldRequest
from nprim_sim_workers.worlds.movers import NO_MOVERS, Movers
from nprim_sim_workers.worlds.scripted_movers import MAX_MOVERS, Mover, packed
from nprim_sim_workers.worlds.stops import require_fair_stops, require_start_clear_of
from nprim_sim_workers.worlds.world import World

KIND = "world generator"  # what messages call it
_MAX_ROWS = 100_000  # of each kind of solid; the largest forest has 42,000 capsules
_MAX_METRES = 20_000.0  # of any coordinate or size: the length of the longest course
_COLUMNS = {  # of each kind of solid
    "cylinders": ("x", "y", "radius", "height"),
    "columns": ("x", "y", "half length", "half width", "yaw", "height"),
    "capsules": ("x1", "y1", "z1", "x2", "y2", "z2", "radius"),
    "boxes": ("x", "y", "z", "half length", "half width", "half height"),
}
_SIZES = ("radius", "height", "half length", "half width", "half height")  # the columns that must be above zero


class UserGenerator(WorldGenerator):
    """Calls `name(rng, stops, **parameters)`, which returns a `World` or a `Layout`."""

    name: str
    parameters: dict[str, Any] = Field(default_factory=dict)
    code_sha256: str = ""  # of its packed code; the project fills in both hashes
    source_sha256: str = ""  # of the same, without its comments and layout

    @field_validator("name")
    @classmethod
    def _is_importable(cls, name: str) -> str:
        if not is_plugin_name(name):
            raise ValueError(f"{shortened(name)!r} is not of the form module:Name")
        return name

    def generate(self, request: WorldRequest) -> Layout:
        """Make the world twice, to see that it depends on the rng alone, and check that it can be flown.

        Raises:
            InputError: If the generator fails, or its world would decide the flight whatever the planner did.
        """
        try:
            layout, again = self._call(request), self._call(request)
            if _numbers_of(layout) != _numbers_of(again):
                raise InputError(
                    "it made two different worlds from one seed, so planners would not meet the same worlds; "
                    "draw every random number from its rng argument"
                )
            stops, fence = np.array([layout.start, *(layout.via or ()), layout.goal]), layout.fence or request.fence
            require_fair_stops(stops, fence, request.tolerance_m, request.radius_m)
            require_start_clear_of(layout.world.movers, stops[0], request.radius_m)
            require_connected(layout.world, stops, fence, request.tolerance_m, request.radius_m)
        except InputError as error:
            raise InputError(f"the {KIND} {self.name} cannot be used: {error}") from None
        return layout

    def _call(self, request: WorldRequest) -> Layout:
        rng, parameters = copy.deepcopy((request.rng, self.parameters))
        with _imported(self.name, request.files[self.code_sha256]) as function:
            try:
                returned = function(rng, np.array(request.stops, float), **parameters)
            except (Exception, SystemExit) as error:
                frames = traceback.extract_tb(error.__traceback__)[1:]
                own = [frame for frame in frames if frame.filename == frames[0].filename]
                place = f" at line {own[-1].lineno} of {Path(own[-1].filename).name}" if own else ""
                cause = shortened(" ".join(str(error).split()), 300)
                raise InputError(f"it raised {type(error).__name__}{place}: {cause}") from None
        return _checked(returned, request)


@contextmanager
def _imported(name: str, code: bytes) -> Iterator[Any]:
    """Import the packed code afresh, ahead of any module of the same name that the program has or could find."""
    archive = zipfile.ZipFile(io.BytesIO(code))
    tops = {Path(file).parts[0].removesuffix(".py") for file in archive.namelist()}

    def take_modules() -> dict[str, Any]:
        return {one: sys.modules.pop(one) for one in list(sys.modules) if one.partition(".")[0] in tops}

    with tempfile.TemporaryDirectory(prefix="nprim-world-") as folder:
        unpack_plugin(code, Path(folder))
        hidden = take_modules()
        try:
            with overrides.attribute(sys, "path", [folder, *sys.path]):
                function = load_plugin(name, Path(folder), KIND)
                if archive.comment:  # an installed module is not packed; only its hash is kept
                    installed = Path(str(sys.modules[name.partition(":")[0]].__file__))
                    if hashlib.sha256(installed.read_bytes()).hexdigest().encode() != archive.comment:
                        raise InputError(f"{installed} is not the version that the run began with")
                yield function
        finally:
            take_modules()
            sys.modules.update(hidden)
            sys.path_importer_cache.pop(folder, None)


def _checked(returned: Any, request: WorldRequest) -> Layout:
    """Return it as a layout that has all its stops, and arrays of the shape and type that compiled code needs."""
    layout = returned if isinstance(returned, Layout) else Layout(returned)
    if not isinstance(layout.world, World):
        raise InputError(f"it returned {type(layout.world).__name__}, and must return nprim.World or nprim.Layout")
    if layout.world.voxels is not None or layout.world.surfaces is not None:
        raise InputError(f"its world has voxels or surfaces, and may have only {', '.join(_COLUMNS)} and movers")
    if not isinstance(layout.fence, Fence | None):
        raise InputError(f"its fence is {type(layout.fence).__name__}, and must be nprim.Fence")
    cylinders, columns, capsules, boxes = (
        _table(kind, getattr(layout.world, kind), _COLUMNS[kind]) for kind in _COLUMNS
    )
    if (capsules[:, :3] == capsules[:, 3:6]).all(axis=1).any():
        raise InputError("the two ends of one of its capsules are the same point")
    start, *via, goal = request.stops
    (start,), via, (goal,) = (
        [*map(tuple, _table(name, rows, ("x", "y", "z")).tolist())]
        for name, rows in (
            ("start", [start if layout.start is None else layout.start]),
            ("via", via if layout.via is None else layout.via),
            ("goal", [goal if layout.goal is None else layout.goal]),
        )
    )
    world = World(cylinders, columns, capsules, boxes=boxes, movers=_movers(layout.world.movers))
    return Layout(world, start, goal, via, layout.fence)


def _movers(given: Any) -> Movers:
    if given is NO_MOVERS:
        return given
    if not (isinstance(given, list | tuple) and all(isinstance(one, Mover) for one in given)):
        raise InputError("its movers must be a list of nprim.Mover")
    if len(given) > MAX_MOVERS:
        raise InputError(f"it has {len(given):,} movers, and the limit is {MAX_MOVERS:,}")
    return packed(given)


def _table(name: str, rows: Any, columns: tuple[str, ...]) -> Array:
    """Return the rows as a float array with these columns, or say what is wrong with them."""
    wrong_shape = InputError(f"its {name} must hold numbers, in rows of ({', '.join(columns)})")
    try:
        table = np.array(rows, float, order="C")
    except (TypeError, ValueError, OverflowError):
        raise wrong_shape from None
    if table.shape == (0,):
        table = table.reshape(0, len(columns))
    if table.shape[1:] != (len(columns),):
        raise wrong_shape
    if len(table) > _MAX_ROWS:
        raise InputError(f"its {name} have {len(table):,} rows, and the limit is {_MAX_ROWS:,}")
    for is_wrong, problem in (
        (~np.isfinite(table), "is NaN or infinite"),
        (np.abs(table) > _MAX_METRES, f"is beyond the limit of {_MAX_METRES:,.0f}"),
        ((table <= 0) & np.isin(columns, _SIZES), "must be above zero"),
    ):
        for row, column in np.argwhere(is_wrong)[:1]:
            raise InputError(f"the {columns[column]} in row {row} of its {name} {problem}")
    return table


def _numbers_of(layout: Layout) -> list[Any]:
    solids = [table.tobytes() for table in (*layout.world.solids, *layout.world.movers.tables)]
    return [*solids, layout.start, layout.via, layout.goal, layout.fence]
