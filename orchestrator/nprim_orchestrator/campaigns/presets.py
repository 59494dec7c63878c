"""Lays a named set-up under a campaign's or a collection's own settings."""

from collections.abc import Mapping
from typing import Any

from nprim_models.core.config_files import overlay
from nprim_models.errors import unknown_name
from nprim_sim_workers.vehicle.presets import PRESETS


def with_preset(
    values: Mapping[str, Any], chosen: str | None = None, has_aircraft: bool = False, is_sitl: bool = False
) -> dict[str, Any]:
    """Lay a settings file's values over the chosen preset, or else over the one that their key `preset` names."""
    name = values.get("preset", "paper") if chosen is None else chosen
    if not isinstance(name, str) or name not in PRESETS:
        raise unknown_name("preset", str(name), PRESETS)
    preset = PRESETS[name]
    below = overlay({} if has_aircraft else preset.aircraft, {} if is_sitl else preset.imperfections)
    return overlay(below, {key: value for key, value in values.items() if key != "preset"})
