"""Puts an aircraft file into the settings of a simulation: a campaign's, or a collection's."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from nprim_flight.core.airframe import Airframe
from nprim_flight.missions.aircraft import MOUNT_KEYS, Aircraft
from nprim_models.core.config_files import changed, flattened, nested, overlay, read_toml
from nprim_models.core.settings import S, parse
from nprim_models.errors import InputError, shortened
from nprim_models.scan import Sensor
from nprim_orchestrator.campaigns.presets import with_preset
from nprim_orchestrator.campaigns.vehicle_model import with_model

AircraftLike = str | os.PathLike[str] | Mapping[str, Any]  # a file, or the keys that it would hold

# Where each key of an aircraft stands in a simulation's settings. The others matter only to a real flight.
_KEYS = {
    **{key: f"vehicle.airframe.{key}" for key in Airframe.model_fields},
    "control": "vehicle.controller",
    **{f"sensor.{key}": f"sensor.{key}" for key in Sensor.model_fields},
}


def with_aircraft(values: Mapping[str, Any], source: str, aircraft: AircraftLike | None) -> dict[str, Any]:
    """Add an aircraft to a settings file's values.

    Args:
        values: What the settings file holds. It wins over the aircraft's defaults.
        source: That file's name, for messages.
        aircraft: The aircraft, if there is one.

    Raises:
        InputError: The aircraft is wrong, or it and the settings file state different values for the same thing.
    """
    if aircraft is None:
        return dict(values)
    if isinstance(aircraft, Mapping):
        name, described = "aircraft", parse(Aircraft, aircraft, "aircraft")
    elif isinstance(aircraft, str | os.PathLike):
        name = os.path.expanduser(aircraft)  # noqa: PTH111  Path's own raises for a mistyped ~name.
        described = parse(Aircraft, read_toml(Path(name)), name)
    else:
        raise InputError(f"aircraft must be a file or a dict of its keys, and is {shortened(repr(aircraft))}")

    stated, others = _stated_values(described), flattened(values)
    for key, value in stated.items():
        if others.get(_KEYS[key], value) != value:
            there = f"{source} has {_KEYS[key]} = {shortened(repr(others[_KEYS[key]]))}"
            raise InputError(f"{name} has {_as_written(key, described)} = {value!r}, but {there}; keep one")
    defaults: dict[str, Any] = {
        "control": described.control,
        "sensor.mount_tilt_deg": described.sensor.spec.mount_tilt_deg,
    }
    if described.lidar:
        defaults["thrust_to_weight"] = described.thrust_to_weight
    own = {_KEYS[key]: value for key, value in (defaults | stated).items()}
    return overlay(nested(own | ({"vehicle.pose": "lidar"} if described.odometry else {})), values)


def load_with_aircraft(
    defaults: S, file: Path | None, aircraft: AircraftLike | None, options: Mapping[str, Any], is_sitl: bool = False
) -> S:
    """Load settings in which the options win over the file and the aircraft, and those over the preset."""
    source = str(file or "")
    values, options = with_model(with_aircraft(read_toml(file) if file else {}, source, aircraft), source, options)
    values = with_preset(values, options.get("preset"), aircraft is not None, is_sitl)
    return changed(changed(defaults, values, source), {key: options[key] for key in options if key != "preset"})


def _stated_values(aircraft: Aircraft) -> dict[str, Any]:
    """By dotted key. A sensor's other keys must stay unstated, since each planner has its own values for them."""
    stated = aircraft.model_dump(mode="json", exclude_unset=True)
    stated["sensor"] = aircraft.sensor.model_dump(mode="json", exclude_unset=True)
    return {key: value for key, value in flattened(stated).items() if key in _KEYS}


def _as_written(key: str, aircraft: Aircraft) -> str:
    """The name under which the user stated this key."""
    for lidar_key, sensor_key in MOUNT_KEYS.items():
        if key == f"sensor.{sensor_key}" and getattr(aircraft.lidar, lidar_key, None) is not None:
            return f"lidar.{lidar_key}"
    return key
