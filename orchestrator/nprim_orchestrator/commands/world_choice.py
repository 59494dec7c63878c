"""Finds the world that a seed stands for: in a results folder, a campaign or a scenario."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from os.path import normpath
from pathlib import Path
from typing import TypeVar

from nprim_models.core.config_files import read_toml
from nprim_models.core.files import typed_path
from nprim_models.errors import InputError, unknown_name
from nprim_orchestrator.campaigns.campaign import Campaign, read_campaign
from nprim_orchestrator.campaigns.scenario_files import find_scenario
from nprim_orchestrator.stores.results import open_results
from nprim_sim_workers.core.seeds import generator
from nprim_sim_workers.jobs.trial import BenchStream
from nprim_sim_workers.worlds.scenario import DEFAULT_SPEED_MPS, SCENARIOS, Course

T = TypeVar("T")


@dataclass(frozen=True)
class Choice:
    """Which of a source's worlds is wanted. What is None is left to the source."""

    seed: int | None = None
    worlds: BenchStream | None = None
    scenario: str | None = None
    flight: str | None = None  # an episode_id


def find_course(source: str, choice: Choice, say: Callable[[str], None]) -> Course:
    """Return the chosen course. `say` is told which it is, since tuning and benchmark worlds share their seeds."""
    path = typed_path(source, Path())
    if source not in SCENARIOS and path.is_dir():
        return _from_results(path, choice, say)
    if choice.flight:
        raise InputError("--flight names a row of a results folder; give that folder")
    if path.suffix.lower() == ".toml" and read_toml(path).keys() & {*Campaign.model_fields, "sweep", "studies"}:
        return _from_campaign(path, choice, say)
    if choice.scenario:
        raise InputError("--scenario picks one of a campaign's or a results folder's, and this is neither")
    scenario, files = find_scenario(source, {}, Path(), say)
    seed, worlds = choice.seed or 0, choice.worlds or "benchmark"
    hint = "" if choice.worlds else " For a tuning run's, give its results folder, or add --worlds tuning."
    say(f"This is {worlds} world {seed} of {source}.{hint}")
    if scenario.walkers:
        say(f"Its walkers are timed for {DEFAULT_SPEED_MPS:g} m/s. For another limit, give a campaign or its results.")
    return scenario.course(generator(worlds, "world", seed), files)


def _from_results(folder: Path, choice: Choice, say: Callable[[str], None]) -> Course:
    """Make the course from the stored settings, scan and generator, whatever has become of their files."""
    with open_results(folder, create=False) as store:
        if choice.flight:
            trial, row = store.find(choice.flight)
            stored = [(trial, [row["seed"]])]
        else:
            stored = [(trial, [row["seed"] for row in store.rows(trial)]) for trial in store.trials()]
        stored = _of_scenario(stored, lambda one: one[0].scenario_name, choice.scenario)
        seed = min((seeds[0] for _, seeds in stored), default=0) if choice.seed is None else choice.seed
        trials = [trial for trial, seeds in stored if seed in seeds and choice.worlds in (None, trial.worlds)]
        if not trials:
            raise InputError(f"{folder} has no such flight with seed {seed}; episodes.csv lists those that it has")
        # A baseline may have its own tolerance in the same world.
        if len({(one.worlds, one.scenario.model_dump_json(exclude={"tolerance_m"})) for one in trials}) > 1:
            raise InputError(
                f"{folder} has several worlds with seed {seed}; add --scenario NAME or --flight EPISODE_ID"
            )
        if trials[0].scenario.walkers and len({one.speed_mps for one in trials}) > 1:
            raise InputError(f"{folder} has walkers that are timed for several speed limits; add --flight EPISODE_ID")
        say(f"This is {trials[0].worlds} world {seed} of {trials[0].scenario_name}, as it was flown.")
        return trials[0].course(seed, store.files(trials[0]))


def _from_campaign(file: Path, choice: Choice, say: Callable[[str], None]) -> Course:
    campaigns = [variant.campaign for variant in read_campaign(file, {"worlds": choice.worlds})]
    named = [(normpath(name), campaign) for campaign in campaigns for name in campaign.scenarios]
    named = _of_scenario(named, lambda one: one[0], choice.scenario)
    if len({(name, one.worlds, json.dumps(one.scenario, sort_keys=True)) for name, one in named}) > 1:
        raise InputError(f"{file} flies several worlds for each seed; add --scenario NAME, or give its results folder")
    name, campaign = named[0]
    scenario, files = find_scenario(name, campaign.scenario, file.parent, say)
    seed = campaign.seeds[0] if choice.seed is None else choice.seed
    say(f"This is {campaign.worlds} world {seed} of {name}.")
    speed_mps = campaign.speeds_mps[0]
    if scenario.walkers:
        say(f"Its walkers are timed for {speed_mps:g} m/s.")
    return scenario.course(generator(campaign.worlds, "world", seed), files, speed_mps=speed_mps)


def _of_scenario(items: Sequence[T], name_of: Callable[[T], str], name: str | None) -> list[T]:
    chosen = [item for item in items if name is None or name_of(item) == normpath(name)]
    if name and not chosen:
        raise unknown_name("scenario", name, dict.fromkeys(map(name_of, items)))
    return chosen
