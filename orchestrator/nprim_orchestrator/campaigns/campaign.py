"""A campaign says what to benchmark. Its studies and sweeps multiply it into variants, each a plain campaign."""

import json
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from nprim_flight.safety.guard import GuardLevel
from nprim_models.baselines.settings import Baselines
from nprim_models.core.config_files import flattened, nested, overlay, read_toml
from nprim_models.core.settings import Settings, parse
from nprim_models.errors import InputError, unknown_name
from nprim_models.primitives.library import Expert
from nprim_models.scan import Sensor
from nprim_orchestrator.campaigns.aircraft import with_aircraft
from nprim_orchestrator.campaigns.presets import with_preset
from nprim_orchestrator.campaigns.vehicle_model import with_model
from nprim_sim_workers.backends.simulator import Simulation
from nprim_sim_workers.core.seeds import MAX_SEED, WORLDS_PER_SEED, world_seed
from nprim_sim_workers.external.ros.workspace import Ros
from nprim_sim_workers.jobs.trial import BenchStream
from nprim_sim_workers.vehicle.vehicle import Vehicle

MAX_VARIANTS = 2_000  # in one campaign; more is likely a mistake in a sweep
_CROSSED = ("planners", "scenarios", "speeds_mps", "episodes", "seed")  # lists already, or the worlds themselves


class Campaign(Settings):
    """The keys of a campaign file, apart from its sweeps and studies."""

    planners: tuple[str, ...] = Field(("neural-primitive", "expert", "straight"), min_length=1)
    scenarios: tuple[str, ...] = Field(("dense",), min_length=1)
    episodes: int = Field(100, ge=1, le=WORLDS_PER_SEED)  # for each planner in each scenario
    seed: int = Field(0, ge=0, le=MAX_SEED)
    worlds: BenchStream = "benchmark"
    speeds_mps: tuple[Annotated[float, Field(ge=0.5, le=15)], ...] = Field((4.0,), min_length=1)
    guard: GuardLevel = "full"
    guarded: tuple[str, ...] = ()  # the planners that have that guard besides the policies
    input_noise: float = Field(0.0, ge=0, le=1)  # on a policy's inputs, as a proportion of each
    # By planner, in place of the vehicle's.
    delays_s: dict[str, Annotated[float, Field(ge=0, le=1)]] = Field(default_factory=dict)
    traces: bool = False
    scenario: dict[str, Any] = Field(default_factory=dict)  # changes to every scenario
    simulation: Simulation = Simulation()
    vehicle: Vehicle = Vehicle()
    expert: Expert = Expert()
    baselines: Baselines = Baselines()
    sensor: Sensor = Sensor()
    ros: Ros = Ros()

    @property
    def seeds(self) -> range:
        return range(world_seed(self.seed, 0), world_seed(self.seed, self.episodes))


class _File(Campaign):
    # For any key, a list of values; all their combinations are flown.
    sweep: dict[str, Any] = Field(default_factory=dict)
    # By name, changes to the rest of the file; only they are flown.
    studies: dict[str, dict[str, Any]] = Field(default_factory=dict)


@dataclass(frozen=True)
class Variant:
    """One plain campaign, with the study and the swept values that it came from."""

    campaign: Campaign
    study: str = ""
    swept: dict[str, Any] = field(default_factory=dict)  # by dotted key


def read_campaign(file: Path | None, options: Mapping[str, Any], studies: list[str] | None = None) -> list[Variant]:
    """Read a campaign file, if one is given, and return its variants as `variants_of` does."""
    source, others = (
        str(file or ""),
        {key: options[key] for key in options if key not in ("sweep", "aircraft", "preset")},
    )
    values = with_aircraft(read_toml(file) if file else {}, source, options.get("aircraft"))
    values, others = with_model(values, source, others)
    values = with_preset(values, options.get("preset"), has_aircraft="aircraft" in options)
    return variants_of(overlay(values, {"sweep": options.get("sweep")}), source, others, studies)


def variants_of(
    values: Mapping[str, Any], source: str, options: Mapping[str, Any], studies: list[str] | None = None
) -> list[Variant]:
    """Multiply a campaign's studies and sweeps into plain campaigns.

    Args:
        values: The keys of a campaign file.
        source: What error messages call that file.
        options: Keys that win over all others.
        studies: Only these of its studies. Default: all.
    """
    known = parse(_File, values, source).studies
    if unknown := [name for name in studies or () if name not in known]:
        raise unknown_name("study", unknown[0], known or ["(the campaign has none)"])
    base = {key: value for key, value in values.items() if key != "studies"}
    variants: list[Variant] = []
    for study in studies or known or [""]:
        where = f"{source}, study {study}" if study else source
        if parse(_File, own := overlay(base, known.get(study, {})), where).studies:
            raise InputError(f"{where}: a study cannot hold studies")
        changes = flattened(known.get(study, {}))
        if both := [key for key in changes if f"sweep.{key}" in changes]:
            raise InputError(f"{where}: it both sets and sweeps {both[0]}")
        fixed = flattened(overlay({}, options)).keys() | changes.keys()
        sweep = {key: items for key, items in flattened(own.pop("sweep", {})).items() if key not in fixed}
        for swept in _combinations(sweep, MAX_VARIANTS - len(variants), where):
            parse(Campaign, changed := overlay(own, nested(swept)), where)  # first, so that an error names its source
            variants.append(Variant(parse(Campaign, overlay(changed, options)), study, swept))
    return variants


def _combinations(sweep: dict[str, Any], limit: int, source: str) -> Iterator[dict[str, Any]]:
    for key, items in sweep.items():
        if key in _CROSSED or key == "traces":
            raise InputError(f"{source}: {key} cannot be swept; set it above the [sweep] table, or in a study")
        if not (isinstance(items, list) and items) or any(isinstance(item, dict) for item in items):
            raise InputError(f"{source}: sweep.{key} must be a list of one or more values")
    distinct = [{json.dumps(item, default=str): item for item in items}.values() for items in sweep.values()]
    if math.prod(map(len, distinct)) > limit:
        raise InputError(f"{source}: its sweeps have over {MAX_VARIANTS:,} combinations")
    return (dict(zip(sweep, chosen, strict=True)) for chosen in product(*distinct))
