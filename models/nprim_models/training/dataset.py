"""The dataset format: a folder of HDF5 shards, each holding the samples of a few flights."""

import io
import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np

from nprim_models.core.geometry import Array
from nprim_models.core.settings import differences
from nprim_models.errors import InputError
from nprim_models.planners.demonstrator import STORED_TRACKS, Demonstration
from nprim_models.planners.policy_inputs import MAX_TRACKS
from nprim_models.planners.track_inputs import TRACK_WIDTH
from nprim_models.primitives.velocity_changes import LATTICE, STATE_SIZE

FORMAT = "nprim-dataset"  # the `format` attribute of every shard
VERSION = 1  # of the dataset format
SHARD_PATTERN = "shard-*.h5"
_FIELDS = (
    *("episode", "point_count", "points", "velocity", "acceleration", "direction", "coefficients", "step"),
    *("world_seed", "time_s", "goal_distance_m", "position_W", "R_WV"),
    *("labels/choice", "labels/clearance_m", "labels/feasible"),
)
_TAUGHT_FIELDS = ("outcome", "policy/point_count", "policy/points", "policy/state", "policy/tracks", "labels/cost_s")
SUCCESS = b"success"  # the `outcome` of every flight that the expert's datasets keep
_OUTCOME_TYPE = "S20"  # holds the longest outcome's name
_HIGHEST_COST_S = float(np.finfo(np.float16).max)


class TaughtSample(NamedTuple):
    """One state with the expert's label, the default policy's inputs, and the teacher's cost of each primitive."""

    expert: Demonstration
    points: Array
    state: Array
    tracks: Array
    cost_s: Array


def is_taught(config: Mapping[str, Any]) -> bool:
    """Whether the teacher labelled a dataset with these settings. Those of the expert's datasets name no pilot."""
    return "pilot" in config


def shard_name(index: int) -> str:
    """The file name of the shard with this number."""
    return f"shard-{index:06d}.h5"


def encode_shard(
    flights: Mapping[int, Sequence[Any]],
    tasks: Sequence[Mapping[str, Any]],
    world_seed: int,
    config: Mapping[str, Any],
    **notes: str,
) -> bytes:
    """The content of a shard.

    Args:
        flights: The samples by episode: each a `TaughtSample`, or a `Demonstration` in a dataset of the expert's.
        tasks: What was drawn for each task and its `outcome`, also where its flight was not kept.
        world_seed: The shard's seed.
        config: The settings that it was collected with.
        **notes: Further attributes.
    """
    samples = [sample for flight in flights.values() for sample in flight]
    episodes = [episode for episode, flight in flights.items() for _ in flight]
    steps: list[Demonstration] = [sample.expert for sample in samples] if is_taught(config) else samples
    primitives = config["expert"]["library"]["rows"] * config["expert"]["library"]["columns"]
    goals = _column([step.problem.goal for step in steps], np.float64, 3)
    distances = np.linalg.norm(goals, axis=1)
    fields = {
        "velocity": _column([step.problem.start[1] for step in steps], np.float32, 3),
        "acceleration": _column([step.problem.start[2] for step in steps], np.float32, 3),
        "direction": (goals / np.where(distances, distances, 1.0)[:, None]).astype(np.float32),
        "coefficients": _column([step.coefficients for step in steps], np.float32, 6, 3),
        "points": np.concatenate([np.empty((0, 3)), *(step.problem.points for step in steps)], dtype=np.float16),
        "point_count": _column([len(step.problem.points) for step in steps], np.int32),
        "episode": _column(episodes, np.int64),
        "step": _column([index for flight in flights.values() for index in range(len(flight))], np.int32),
        "world_seed": np.full(len(steps), world_seed, np.int64),
        "time_s": _column([step.time_s for step in steps], np.float64),
        "goal_distance_m": distances.astype(np.float32),
        "position_W": _column([step.origin_W for step in steps], np.float64, 3),
        "R_WV": _column([step.R_WV for step in steps], np.float32, 3, 3),
        "labels/choice": _column([step.choice for step in steps], np.int32),
        "labels/clearance_m": _column([step.labels.clearance_m for step in steps], np.float16, primitives),
        "labels/feasible": _column([step.labels.feasible for step in steps], bool, primitives),
    }
    if is_taught(config) or config.get("scenarios"):  # nothing moves in the expert's random maps
        fields["tracks"] = _column([step.tracks for step in steps], np.float16, STORED_TRACKS, TRACK_WIDTH)
    if is_taught(config):
        fields |= _taught_fields(samples, [tasks[episode % len(tasks)]["outcome"] for episode in episodes])
    buffer = io.BytesIO()
    with h5py.File(buffer, "w") as file:
        file.attrs.update(format=FORMAT, version=VERSION, config=json.dumps(config, sort_keys=True), **notes)
        file.attrs["tasks"] = json.dumps(tasks)
        for name, values in fields.items():
            # The checksum turns silent damage into an error that names the shard.
            chunks = {"chunks": values.shape, "fletcher32": True} if values.size else {}
            file.create_dataset(name, data=values, **chunks)
    return buffer.getvalue()


def _taught_fields(samples: Sequence[TaughtSample], outcomes: Sequence[str]) -> dict[str, Array]:
    tracks = np.zeros((len(samples), MAX_TRACKS, TRACK_WIDTH), np.float16)
    for rows, sample in zip(tracks, samples, strict=True):
        rows[: len(sample.tracks)] = sample.tracks
    costs_s = [np.minimum(sample.cost_s, _HIGHEST_COST_S) for sample in samples]
    return {
        "outcome": np.array(outcomes, _OUTCOME_TYPE),
        "policy/points": np.concatenate([np.empty((0, 3)), *(sample.points for sample in samples)], dtype=np.float16),
        "policy/point_count": _column([len(sample.points) for sample in samples], np.int32),
        "policy/state": _column([sample.state for sample in samples], np.float32, STATE_SIZE),
        "policy/tracks": tracks,
        "labels/cost_s": _column(costs_s, np.float16, len(LATTICE)),
    }


def _column(values: list[Any], dtype: type, *shape: int) -> Array:
    return np.array(values, dtype).reshape(len(values), *shape)


def tasks_of(file: h5py.File) -> list[dict[str, Any]]:
    """What was drawn for each task of an open shard, and how it ended. The first release stored none of this."""
    return json.loads(file.attrs.get("tasks", "[]"))


@contextmanager
def open_shard(path: Path) -> Iterator[h5py.File]:
    """Open a shard for reading. Any failure to read it, also inside the `with` block, is reported as damage."""
    try:
        # Through a file object HDF5 takes no lock, and does not clash with a user's own handle on the same shard.
        with path.open("rb") as stream, h5py.File(stream, "r") as file:
            if file.attrs.get("format") != FORMAT:
                raise InputError(f"{path} is an HDF5 file, but not a shard from `nprim collect`")
            if file.attrs["version"] > VERSION:
                raise InputError(
                    f"{path} has dataset format {file.attrs['version']}; this release reads up to {VERSION}"
                )
            yield file
    except (OSError, KeyError, RuntimeError, TypeError, ValueError) as error:
        cause = " ".join(str(error).split())
        raise InputError(f"{path} is damaged ({cause}); delete it and run the same `nprim collect` again") from None


def read_whole(path: Path) -> dict[str, Array]:
    """Read every field of a shard, which verifies every checksum."""
    fields = {}
    with open_shard(path) as file:
        taught = _TAUGHT_FIELDS if is_taught(json.loads(file.attrs["config"])) else ()
        tasks_of(file)
        for name in (*_FIELDS, *taught, *({"tracks"} & file.keys())):
            fields[name], counts = file[name][:], fields.get(name.removesuffix("s") + "_count")
            if len(fields[name]) != (len(fields["episode"]) if counts is None else counts.sum()):
                raise OSError(f"{name} has the wrong length")
    return fields


@dataclass(frozen=True)
class DatasetIndex:
    """An index of a dataset's folder, or of several that are trained on together. It holds no samples."""

    config: dict[str, Any]  # how it was collected; its `release` is a list where there were several
    shards: list[Path]
    releases: list[str]  # the release that collected each shard
    episodes: list[Array]  # the episode numbers in each shard
    samples: int
    joined: tuple["DatasetIndex", ...] = ()  # the datasets, if there are several; `config` is then the first's

    @property
    def parts(self) -> tuple["DatasetIndex", ...]:
        """The index of each dataset."""
        return self.joined or (self,)

    @property
    def is_taught(self) -> bool:
        """Whether the teacher labelled every sample."""
        return all(is_taught(part.config) for part in self.parts)

    @property
    def folder(self) -> Path:
        """That of the first dataset."""
        return self.shards[0].parent

    @classmethod
    def open_all(cls, folders: Sequence[Path]) -> "DatasetIndex":
        """Index datasets whose settings may differ, apart from the primitives that the expert's labels describe."""
        if not folders:
            raise InputError("name at least one dataset")
        first, *later = parts = tuple(map(cls.open, folders))
        for count, part in enumerate(later, 1):
            if any(part.folder.samefile(earlier) for earlier in folders[:count]):
                raise InputError(f"{part.folder} is named twice")
            if changes := differences(first.config["expert"]["library"], part.config["expert"]["library"]):
                raise InputError(f"{part.folder} has other primitives than {first.folder}: expert.library.{changes[0]}")
        return cls(
            first.config,
            [shard for part in parts for shard in part.shards],
            [release for part in parts for release in part.releases],
            [episodes for part in parts for episodes in part.episodes],
            sum(part.samples for part in parts),
            parts if later else (),
        )

    @classmethod
    def open(cls, folder: Path) -> "DatasetIndex":
        """Index a folder, and refuse it if its shards were collected with different settings."""
        shards = sorted(folder.glob(SHARD_PATTERN))
        if not shards:
            raise InputError(
                f"{folder} is not a dataset: that is a folder of {SHARD_PATTERN} files from `nprim collect`"
            )
        config: dict[str, Any] = {}
        releases, episodes, samples = [], [], 0
        for shard in shards:
            with open_shard(shard) as file:
                own, episode = json.loads(file.attrs["config"]), file["episode"][:]
            if "release" not in own:
                raise InputError(f"{shard} does not belong in a dataset: it does not say how it was collected")
            releases.append(own.pop("release"))
            if config and is_taught(own) != is_taught(config):
                raise InputError(f"{shard} does not belong with {shards[0].name}: only one has the teacher's labels")
            if changes := differences(filled(config, own), filled(own, config)):
                raise InputError(f"{shard} does not belong with {shards[0].name}: {changes[0]}")
            config = filled(config, own)
            episodes.append(np.unique(episode))
            samples += len(episode)
        first, *later = dict.fromkeys(releases)
        return cls(config | {"release": [first, *later] if later else first}, shards, releases, episodes, samples)


def filled(config: Mapping[str, Any], other: Mapping[str, Any]) -> dict[str, Any]:
    """`config`, with `other`'s value for each key that it lacks at any depth, as when a later release added it."""
    return dict(other) | {
        key: filled(value, other[key]) if isinstance(value, dict) and isinstance(other.get(key), dict) else value
        for key, value in config.items()
    }
