"""The dataset format: a folder of HDF5 shards, each holding the successful tasks flown in one map."""

import io
import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from nprim_models.core.geometry import Array
from nprim_models.core.settings import differences
from nprim_models.errors import InputError
from nprim_models.planners.demonstrator import STORED_TRACKS, Demonstration
from nprim_models.planners.track_inputs import TRACK_WIDTH

FORMAT = "nprim-dataset"  # the `format` attribute of every shard
VERSION = 1  # of the dataset format
SHARD_PATTERN = "shard-*.h5"
_FIELDS = (
    *("episode", "point_count", "points", "velocity", "acceleration", "direction", "coefficients", "step"),
    *("world_seed", "time_s", "goal_distance_m", "position_W", "R_WV"),
    *("labels/choice", "labels/clearance_m", "labels/feasible"),
)


def shard_name(index: int) -> str:
    """The file name of the shard with this number."""
    return f"shard-{index:06d}.h5"


def encode_shard(
    tasks: Mapping[int, Sequence[Demonstration]], world_seed: int, config: Mapping[str, Any], **notes: str
) -> bytes:
    """The content of a shard. `tasks` maps each episode's number to its steps, and `notes` become attributes."""
    steps = [step for task in tasks.values() for step in task]
    primitives = config["expert"]["library"]["rows"] * config["expert"]["library"]["columns"]

    def column(values: list[Any], dtype: type, *shape: int) -> Array:
        return np.array(values, dtype).reshape(len(values), *shape)

    goals = column([step.problem.goal for step in steps], np.float64, 3)
    distances = np.linalg.norm(goals, axis=1)
    fields = {
        "velocity": column([step.problem.start[1] for step in steps], np.float32, 3),
        "acceleration": column([step.problem.start[2] for step in steps], np.float32, 3),
        "direction": (goals / distances[:, None]).astype(np.float32),
        "coefficients": column([step.coefficients for step in steps], np.float32, 6, 3),
        "points": np.concatenate([np.empty((0, 3)), *(step.problem.points for step in steps)], dtype=np.float16),
        "point_count": column([len(step.problem.points) for step in steps], np.int32),
        "episode": column([episode for episode, task in tasks.items() for _ in task], np.int64),
        "step": column([index for task in tasks.values() for index in range(len(task))], np.int32),
        "world_seed": np.full(len(steps), world_seed, np.int64),
        "time_s": column([step.time_s for step in steps], np.float64),
        "goal_distance_m": distances.astype(np.float32),
        "position_W": column([step.origin_W for step in steps], np.float64, 3),
        "R_WV": column([step.R_WV for step in steps], np.float32, 3, 3),
        "labels/choice": column([step.choice for step in steps], np.int32),
        "labels/clearance_m": column([step.labels.clearance_m for step in steps], np.float16, primitives),
        "labels/feasible": column([step.labels.feasible for step in steps], bool, primitives),
    }
    if config.get("scenarios"):  # nothing moves in the random maps
        fields["tracks"] = column([step.tracks for step in steps], np.float16, STORED_TRACKS, TRACK_WIDTH)
    buffer = io.BytesIO()
    with h5py.File(buffer, "w") as file:
        file.attrs.update(format=FORMAT, version=VERSION, config=json.dumps(config, sort_keys=True), **notes)
        for name, values in fields.items():
            # The checksum turns silent damage into an error that names the shard.
            chunks = {"chunks": values.shape, "fletcher32": True} if values.size else {}
            file.create_dataset(name, data=values, **chunks)
    return buffer.getvalue()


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
        json.loads(file.attrs["config"])
        for name in (*_FIELDS, *({"tracks"} & file.keys())):
            fields[name] = file[name][:]
            if len(fields[name]) != (fields["point_count"].sum() if name == "points" else len(fields["episode"])):
                raise OSError(f"{name} has the wrong length")
    return fields


@dataclass(frozen=True)
class DatasetIndex:
    """An index of a dataset's folder. It holds no samples."""

    config: dict[str, Any]  # how it was collected; its `release` is a list where there were several
    shards: list[Path]
    releases: list[str]  # the release that collected each shard
    episodes: list[Array]  # the episode numbers in each shard
    samples: int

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
