"""Finds the files that a campaign names, and gives its trials."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import product
from os.path import normpath
from pathlib import Path

from nprim_models.errors import InputError, unknown_name
from nprim_orchestrator.campaigns.campaign import Campaign, Variant
from nprim_orchestrator.campaigns.entrants import Entrant, find_entrant
from nprim_orchestrator.campaigns.scenario_files import find_scenario, require_fair_worlds
from nprim_orchestrator.campaigns.trial_settings import guard_of, trial_of
from nprim_sim_workers.jobs.plausible_settings import require_plausible
from nprim_sim_workers.jobs.trial import Trial


@dataclass(frozen=True)
class Planned:
    """A trial, and the seeds that it is to be flown with."""

    trial: Trial
    seeds: range
    traces: bool


@dataclass(frozen=True)
class Resolved:
    """A campaign that is ready to be flown."""

    planned: list[Planned]
    files: dict[str, bytes]  # policies, users' code and scanned worlds, by SHA-256
    notes: list[str] = field(default_factory=list)  # on what was asked for and does not apply

    @property
    def trials(self) -> list[Trial]:
        return [one.trial for one in self.planned]

    @property
    def flights(self) -> int:
        return sum(len(one.seeds) for one in self.planned)


@dataclass(frozen=True)
class Folders:
    """Where the things that a campaign names are found. Relative paths start from these folders."""

    planners: Path = field(default_factory=Path)
    scenarios: Path = field(default_factory=Path)
    campaign: Path = field(default_factory=Path)
    policies: dict[str, Path] = field(default_factory=dict)  # by a name of their own
    classes: dict[str, type] = field(default_factory=dict)  # users' planners that need no finding, by name


def resolve(variants: Sequence[Variant], folders: Folders) -> Resolved:
    """Read and check all that the variants name, and cross their planners, scenarios and speeds into trials."""
    entrant_of = cache(lambda name: find_entrant(name, folders.planners, folders.policies, folders.classes))
    scenario_of = cache(lambda name, changes: find_scenario(name, json.loads(changes), folders.scenarios))
    planned: dict[str, Planned] = {}
    sites: dict[str, bytes] = {}
    checked: set[str] = set()
    everyone = list(dict.fromkeys(normpath(name) for variant in variants for name in variant.campaign.planners))
    for variant in variants:
        campaign = variant.campaign
        _require_planners(campaign, entrant_of, everyone)
        if campaign.delays_s and "vehicle.navigation.delay_s" in variant.swept:
            raise InputError("delays_s would overrule the sweep of vehicle.navigation.delay_s; keep one of them")
        for name, speed_mps, planner in product(campaign.scenarios, campaign.speeds_mps, campaign.planners):
            scenario, files = scenario_of(normpath(name), json.dumps(campaign.scenario))
            sites |= files
            entrant = entrant_of(normpath(planner))
            trial = trial_of(variant, entrant, normpath(name), scenario, speed_mps, folders.campaign)
            require_plausible(trial)
            require_fair_worlds(trial, campaign.seeds, files, checked)
            planned.setdefault(json.dumps(trial.labels), Planned(trial, campaign.seeds, campaign.traces))
    contents = {one.sha256: one.content for one in map(entrant_of, everyone) if one.sha256 and one.content}
    return Resolved(list(planned.values()), sites | contents, _notes(variants, entrant_of))


def _notes(variants: Sequence[Variant], entrant_of: Callable[[str], Entrant]) -> list[str]:
    """A user who left the guard at its default may still expect it on a planner of their own."""
    unguarded, noiseless = dict[str, None](), dict[str, None]()
    for campaign in (variant.campaign for variant in variants):
        others = [one for name in campaign.planners if not (one := entrant_of(normpath(name))).is_policy]
        bare = [one for one in others if guard_of(campaign, one) == "off"]
        is_expected = {"guard", "guarded"} & campaign.model_fields_set or any(one.source_sha256 for one in bare)
        unguarded |= {one.name: None for one in bare if is_expected and campaign.guard != "off"}
        noiseless |= {one.name: None for one in others if campaign.input_noise}
    notes = {
        "The guard applies only to policies, and to planners named in --guarded. These fly unguarded": unguarded,
        "Input noise applies only to Neural-Primitive policies. These fly without it": noiseless,
    }
    return [f"{words}: {', '.join(names)}." for words, names in notes.items() if names]


def _require_planners(campaign: Campaign, entrant_of: Callable[[str], Entrant], flown: list[str]) -> None:
    """A name in `delays_s` or `guarded` must be a planner, though it may be one that `--planners` has left out."""
    for key, names in (("delays_s", campaign.delays_s), ("guarded", campaign.guarded)):
        for name in map(normpath, names):
            try:
                if name not in flown:
                    entrant_of(name)
            except InputError:
                raise unknown_name(f"planner in {key}", name, flown) from None
