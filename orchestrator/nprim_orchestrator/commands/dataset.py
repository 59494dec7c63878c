"""`nprim dataset`: inspect, verify and merge."""

import json
import shutil
from collections import Counter
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from nprim_models.errors import InputError
from nprim_models.training.dataset import (
    SHARD_PATTERN,
    DatasetIndex,
    is_taught,
    open_shard,
    read_whole,
    shard_name,
    tasks_of,
)
from nprim_orchestrator.reporting.outcomes import outcomes_in_words
from nprim_orchestrator.stores.folder import made_whole
from nprim_orchestrator.stores.shards import collection_of
from nprim_orchestrator.stores.stored_settings import changes_between


def inspect(folder: Path) -> None:
    _report_lost_shards(dataset := DatasetIndex.open(folder))
    config, points, speeds_mps = dataset.config, 0, 0.0
    tasks: list[dict[str, Any]] = []
    unlisted = 0
    for shard in dataset.shards:
        with open_shard(shard) as file:
            tasks += tasks_of(file)
            unlisted += "tasks" not in file.attrs
            points += len(file["points"])
            speeds_mps += np.linalg.norm(file["velocity"][:], axis=1).sum()
    megabytes, flights = sum(shard.stat().st_size for shard in dataset.shards) / 1e6, sum(map(len, dataset.episodes))
    count = max(dataset.samples, 1)
    size = f"{len(dataset.shards):,} shards, {megabytes:,.1f} MB"
    print(f"{dataset.samples:,} samples from {flights:,} flights in {size}.")
    print(f"A sample has {points / count:,.0f} points and a speed of {speeds_mps / count:.2f} m/s, on average.")
    print(f"Seed {config['seed']}, {config['simulation']['name']} simulator.")
    _report_tasks(config, tasks)
    if unlisted:
        print(f"{unlisted:,} shards are from a release that did not list their tasks.")
    for release, group in groupby(zip(dataset.releases, dataset.shards, strict=True), lambda pair: pair[0]):
        first, *later = (shard.name for _, shard in group)
        print(f"Release {release} collected {f'{first} to {later[-1]}' if later else first}.")


def _report_tasks(config: dict[str, Any], tasks: list[dict[str, Any]]) -> None:
    pilot = f"policy {config['policy_sha256'][:12]}" if config.get("policy_sha256") else config.get("pilot", "expert")
    labelling = "The teacher labelled every flight" if is_taught(config) else "Only its successes are kept"
    print(f"The pilot was the {pilot}. {labelling}.")
    if not tasks:
        return
    speeds_mps = [task["speed_mps"] for task in tasks]
    limits = " to ".join(f"{speed_mps:g}" for speed_mps in sorted({min(speeds_mps), max(speeds_mps)}))
    print(f"{len(tasks):,} tasks, at {limits} m/s: {outcomes_in_words(Counter(task['outcome'] for task in tasks))}.")
    for key in ("world", "controller", "sensor", "guard"):
        for value in sorted(values := {task[key] for task in tasks}):
            if len(values) > 1:
                print(f"  {key} {value}: {outcomes_in_words(Counter(t['outcome'] for t in tasks if t[key] == value))}")


def verify(folder: Path) -> None:
    """Reads every byte, and names every shard that is damaged or missing."""
    names = {path.name for path in folder.glob(SHARD_PATTERN)}
    last = max((int(name[6:-3]) for name in names if name[6:-3].isdecimal()), default=-1)
    faults = [f"{folder / shard_name(index)} is missing" for index in range(last) if shard_name(index) not in names]
    for name in sorted(names):
        try:
            read_whole(folder / name)
        except InputError as error:
            faults.append(str(error))
    if len(faults) > 1:
        print(*faults, sep="\n")
        raise InputError(f"{len(faults)} shards of {folder} are damaged or missing")
    if faults:
        raise InputError(faults[0])
    _report_lost_shards(dataset := DatasetIndex.open(folder))
    print(f"{folder} is undamaged: {dataset.samples:,} samples in {len(names):,} shards.")


def _report_lost_shards(dataset: DatasetIndex) -> None:
    for shard, episodes in zip(dataset.shards, dataset.episodes, strict=True):
        if not len(episodes):
            with open_shard(shard) as file:
                if "lost" in file.attrs:
                    print(f"{shard.name} is empty, since its job failed: {file.attrs['lost']}")


def merge(folders: Sequence[Path], out: Path) -> None:
    """Copy datasets that differ only in their seeds and releases into one, with each shard once."""
    datasets = [DatasetIndex.open(folder) for folder in folders]
    seeds = sorted({int(seed) for dataset in datasets for seed in np.ravel(dataset.config["seed"])})
    first, *later = (collection_of(dataset.config | {"seed": 0}) for dataset in datasets)
    for folder, collection in zip(folders[1:], later, strict=True):
        if changes := list(changes_between(first, collection).values()):
            cause = f"{folder} was collected differently from {folders[0]}: {changes[0]}"
            raise InputError(f"{cause}; `nprim train` takes several datasets as they are")
    worlds, per_map = set[int](), first.tasks.per_map
    with made_whole(out) as merged:
        for shard in (shard for dataset in datasets for shard in dataset.shards):
            fields = read_whole(shard)
            if len(fields["world_seed"]) and (world := int(fields["world_seed"][0])) not in worlds:
                with h5py.File(shutil.copyfile(shard, merged / shard_name(len(worlds))), "r+") as file:
                    file.attrs["config"] = json.dumps(
                        json.loads(file.attrs["config"]) | {"seed": seeds}, sort_keys=True
                    )
                    file["episode"][:] = len(worlds) * per_map + fields["episode"] % per_map
                worlds.add(world)
    repeated = sum(len(episodes) > 0 for dataset in datasets for episodes in dataset.episodes) - len(worlds)
    print(f"{out} holds {DatasetIndex.open(out).samples:,} samples. {repeated:,} repeated shards were taken once.")
