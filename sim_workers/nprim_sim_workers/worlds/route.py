"""A start and a goal, drawn for each flight."""

from collections.abc import Callable

import numpy as np
from pydantic import PositiveFloat

from nprim_models.core.geometry import Array
from nprim_models.core.settings import Settings
from nprim_models.errors import InputError
from nprim_sim_workers.worlds.world import World

_CLEARANCE_M = 0.8  # of a start or a goal, from every surface and the fence
_CANDIDATES = 8192  # pairs that are drawn in one round
_ROUNDS = 40  # before it gives up
_SAMPLE_M = 0.3  # between the places at which a column is tested, and the clearance that each must have
_OVER_GROUND_M = 0.6  # from where it is tested: the ground need not be level


class Route(Settings):
    """The `[route]` table. Each pair is the ends of a range. The distance is the paper's."""

    distance_m: tuple[PositiveFloat, PositiveFloat] = (70.0, 80.0)
    height_m: tuple[PositiveFloat, PositiveFloat] = (1.5, 2.5)  # above the ground there

    def draw(
        self,
        world: World,
        box: Array,
        ground_at: Callable[[Array], Array],
        is_open: Callable[[Array], Array],
        rng: np.random.Generator,
        column_m: float = 0.0,
    ) -> Array:
        """Draw a start and a goal that are clear of everything.

        Args:
            world: The obstacles.
            box: (2, 3), the corners of the box that both must lie in.
            ground_at: Gives the ground's height under positions.
            is_open: Says which of a pair of positions can be used.
            rng: The world's random stream.
            column_m: The radius of an upright column round the start that must be free too, down to near the ground.

        Returns:
            (2, 3), the start and the goal.
        """
        low, high = box[0] + _CLEARANCE_M, box[1] - _CLEARANCE_M
        for _ in range(_ROUNDS if (low < high).all() else 0):
            pairs = rng.uniform((*low[:2], min(self.height_m)), (*high[:2], max(self.height_m)), (_CANDIDATES, 2, 3))
            pairs[..., 2] += ground_at(pairs)
            apart_m = np.linalg.norm(pairs[:, 0] - pairs[:, 1], axis=1)
            fits = (apart_m >= min(self.distance_m)) & (apart_m <= max(self.distance_m))
            for pair in pairs[fits & ((pairs >= low) & (pairs <= high)).all(axis=(1, 2))]:
                is_clear = is_open(pair).all() and world.clearance_m(pair).min() >= _CLEARANCE_M
                if is_clear and (not column_m or _has_column(world, pair[0], ground_at(pair).item(0), column_m)):
                    return pair
        size = " x ".join(f"{length:.0f}" for length in (box[1] - box[0])[:2])
        raise InputError(
            f"found no start and goal {min(self.distance_m):g} to {max(self.distance_m):g} m apart and in the clear "
            f"in {size} m{f', with {column_m:.1f} m free round the take-off' * bool(column_m)}; "
            "change the route, or enlarge a scan with tile_m"
        )


def _has_column(world: World, start: Array, ground_m: float, radius_m: float) -> bool:
    across = np.arange(-radius_m, radius_m + _SAMPLE_M, _SAMPLE_M)
    heights = np.arange(ground_m + _OVER_GROUND_M, start[2] + _CLEARANCE_M, _SAMPLE_M)
    places = np.stack(np.meshgrid(across, across, heights), axis=-1).reshape(-1, 3)
    places = places[np.hypot(places[:, 0], places[:, 1]) <= radius_m] + np.array([start[0], start[1], 0.0])
    return bool(world.clearance_m(places).min() >= _SAMPLE_M)
