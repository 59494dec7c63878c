"""A dataset as it is being collected.

It is always the first shards of its seed, with no gap, so it cannot depend on which worker finished first. A shard
that finishes ahead of its turn waits on disk under another name.
"""

import json
import uuid
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any

from nprim_models.core.files import PARTIAL_PATTERN, write_whole
from nprim_models.errors import InputError
from nprim_models.training.dataset import SHARD_PATTERN, filled, is_taught, open_shard, shard_name, tasks_of
from nprim_orchestrator.stores.stored_settings import changes_between, is_stated, restored
from nprim_sim_workers.jobs.collection import Collection
from nprim_sim_workers.jobs.collector import Shard, SharedFolder

_WAITING = ".waiting"
# Leaving their options out is a choice.
_ALWAYS_STATED = ("simulation.name", "simulation.fast_lidar", "expert.solver", "scenarios", "policy_sha256", "stated")


def collection_of(config: dict[str, Any]) -> Collection:
    """A shard's settings, with the default for any that a later release added. Only the expert's name no pilot."""
    return restored(Collection, filled(config, Collection(pilot="expert").model_dump(mode="json")))


def _is_always_stated(key: str) -> bool:
    return key in _ALWAYS_STATED or key.partition(".")[0] in _ALWAYS_STATED


class ShardStore:
    """The shards of a dataset's folder, and those that it still needs."""

    def __init__(self, folder: Path, collection: Collection, wanted: int) -> None:
        self._folder, self._wanted = folder, wanted
        self._samples: dict[str, int] = {}  # by file name
        self._outcomes: dict[str, list[str]] = {}  # of the tasks, by the name of the finished file
        self._in_turn = self._samples_in_turn = 0
        self.collection = collection  # for new shards
        self.kept: list[str] = []  # in words, the settings that it keeps against this release's defaults
        lost, configs = [], {}
        for path in sorted([*folder.glob(SHARD_PATTERN), *folder.glob(SHARD_PATTERN + _WAITING)]):
            with open_shard(path) as file:
                configs[file.attrs["config"]] = json.loads(file.attrs["config"])
                self._samples[path.name] = len(file["episode"])
                self._outcomes[path.name.removesuffix(_WAITING)] = [task["outcome"] for task in tasks_of(file)]
                if "lost" in file.attrs:
                    lost.append(path.name)
        for index, config in enumerate(configs.values()):
            self._adopt_settings(config, collection, may_keep=index == 0)
        self._advance()
        if lost and self.missing_samples:  # they get another try, but a finished dataset stays as it is
            self._samples = {name: samples for name, samples in self._samples.items() if name not in lost}
            self._in_turn = self._samples_in_turn = 0
            self._advance()

    @property
    def samples(self) -> int:
        return sum(samples for name, samples in self._samples.items() if not name.endswith(_WAITING))

    @property
    def outcomes(self) -> Counter[str]:
        """How the tasks of its shards ended, where they say so."""
        return Counter(outcome for name in self._samples for outcome in self._outcomes.get(name, ()))

    @property
    def missing_samples(self) -> int:
        return max(0, self._wanted - self._samples_in_turn)

    def missing_shards(self) -> Iterator[int]:
        """Yield the indices still to collect, without end: how many are needed shows only as they come in."""
        for index in count(self._in_turn):
            if shard_name(index) not in self._samples and shard_name(index) + _WAITING not in self._samples:
                yield index

    @contextmanager
    def open_to_workers(self) -> Iterator[SharedFolder]:
        """A worker that can see this run's token shares the folder, and writes its shards there itself."""
        for stale in self._folder.glob(".token-*"):
            stale.unlink()
        token = self._folder.resolve() / f".token-{uuid.uuid4().hex}"
        token.touch()
        try:
            yield SharedFolder(token, _WAITING)
        finally:
            token.unlink()

    def add(self, index: int, shard: Shard) -> None:
        name = shard_name(index) + _WAITING
        if shard.content is not None:
            write_whole(self._folder / name, shard.content)
        self._samples[name] = shard.samples
        self._outcomes[shard_name(index)] = [outcome.value for outcome in shard.outcomes]
        self._advance()

    def drop_surplus(self) -> None:
        self._samples = {name: samples for name, samples in self._samples.items() if not name.endswith(_WAITING)}
        for path in [*self._folder.glob(SHARD_PATTERN + _WAITING), *self._folder.glob(PARTIAL_PATTERN)]:
            path.unlink(missing_ok=True)

    def _adopt_settings(self, config: dict[str, Any], asked: Collection, may_keep: bool) -> None:
        """Check a stored shard's settings. For what the user leaves open, a dataset keeps its own defaults."""
        stored = collection_of(config | {"seed": asked.seed})
        changes = changes_between(stored, self.collection, () if is_taught(config) else ["stated"])
        if config["seed"] != asked.seed:
            refused = [f"seed was {config['seed']} and is now {asked.seed}"]
        elif may_keep and config["release"] != asked.record()["release"]:
            refused = [words for key, words in changes.items() if _is_always_stated(key) or is_stated(asked, key)]
        else:
            refused = list(changes.values())
        if refused:
            raise InputError(f"{self._folder} holds another dataset ({refused[0]}); choose another --out")
        if changes:
            self.collection, self.kept = stored, list(changes.values())

    def _advance(self) -> None:
        while self.missing_samples:
            name = shard_name(self._in_turn)
            if name + _WAITING in self._samples:
                (self._folder / (name + _WAITING)).replace(self._folder / name)
                self._samples[name] = self._samples.pop(name + _WAITING)
            if name not in self._samples:
                return
            self._samples_in_turn += self._samples[name]
            self._in_turn += 1
