"""What Gazebo Classic's worlds have, and sdformat has no object for: a saved state, and populations."""

import math
from collections.abc import Iterator
from copy import deepcopy
from typing import NamedTuple
from xml.etree.ElementTree import Element

import numpy as np
from scipy.spatial.transform import Rotation

from nprim_models.core.geometry import Array
from nprim_models.errors import InputError
from nprim_sim_workers.worlds.sdf import poses
from nprim_sim_workers.worlds.sdf.markup import number_of, numbers_of, set_child, text_of

_MAX_POPULATION = 5000  # as many as a world may have includes


class Saved(NamedTuple):
    """A model or a link in a saved state."""

    pose: Array | None  # (4, 4) in the world
    scale: Array | None  # (3,) of a model


def take_state(world: Element) -> dict[tuple[str, ...], Saved]:
    """Take a `<state>` out of a world, and carry out its insertions and deletions.

    Returns:
        Its models and links, each by its path of names from the world down.
    """
    states = world.findall("state")
    world[:] = [child for child in world if child.tag != "state"]
    if not states:
        return {}
    deleted = {text_of(name, ".") for name in states[0].iterfind("deletions/name")}
    world[:] = [child for child in world if (child.get("name") or text_of(child, "name")) not in deleted]
    present = {child.get("name") for child in world}
    world.extend(model for model in states[0].iterfind("insertions/model") if model.get("name") not in present)
    return dict(_saved(states[0], ()))


def _saved(parent: Element, above: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Saved]]:
    for child in parent:
        if child.tag.removesuffix("_state") in ("model", "link"):
            names = (*above, child.get("name", "").rpartition("::")[2])
            pose = None if child.find("pose") is None else poses.written(child)
            yield names, Saved(pose, None if child.find("scale") is None else numbers_of(child, "scale", 1, 1, 1))
            yield from _saved(child, names)


def place_populations(world: Element) -> None:
    """Replace each `<population>` by its models. Those that Gazebo places at random are drawn from a fixed seed."""
    rng = np.random.default_rng(0)
    for population in world.findall("population"):
        world.remove(population)
        if (model := population.find("model")) is None:
            raise InputError("a <population> has no <model>")
        pose = poses.written(population)
        angles = Rotation.from_matrix(pose[:3, :3]).as_euler("xyz")
        for index, offset in enumerate(_offsets(population, rng)):
            world.append(copy := deepcopy(model))
            copy.set("name", f"{population.get('name')}_{model.get('name')}_{index}")
            set_child(copy, "pose", " ".join(map(str, [*pose[:3, 3] + pose[:3, :3] @ offset, *angles])))


def _offsets(population: Element, rng: np.random.Generator) -> Array:
    kind = text_of(population, "distribution/type") or "random"
    rows, columns = (int(number_of(population, f"distribution/{key}", 1)) for key in ("rows", "cols"))
    count = rows * columns if kind == "grid" else int(number_of(population, "model_count", 1))
    if not 0 <= min(rows, columns, count) <= count <= _MAX_POPULATION:
        raise InputError(f"a <population> has {count:,} models, and the limit is {_MAX_POPULATION:,}")
    size = numbers_of(population, "box/size", 1, 1, 1)
    if kind == "grid":
        step = numbers_of(population, "distribution/step", 0.5, 0.5, 0)
        return (np.indices((columns, rows, 1)).reshape(3, -1).T - (np.array([columns, rows, 1]) - 1) / 2) * step
    if kind.startswith("linear-"):
        return np.outer((np.arange(count) + 0.5) / count - 0.5, size * [kind[-1] == axis for axis in "xyz"])
    shares = rng.random((count, 3))
    if population.find("cylinder") is None:
        return (shares - (0.5, 0.5, 0.0)) * size
    places = number_of(population, "cylinder/radius", 1) * np.sqrt(shares[:, 0]) * np.exp(1j * math.tau * shares[:, 1])
    return np.column_stack([places.real, places.imag, shares[:, 2] * number_of(population, "cylinder/length", 1)])
