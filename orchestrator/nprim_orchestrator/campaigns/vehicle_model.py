"""Puts a user's Gazebo model into the settings of a simulation, where `vehicle.model` is its path."""

from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

from nprim_models.core.config_files import overlay
from nprim_models.core.files import typed_path


def with_model(
    values: Mapping[str, Any], source: str, options: Mapping[str, Any]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Replace a model's path by the model and its twin, and have Gazebo fly it unless a simulator is named.

    The model wins over the airframe of a settings file or an aircraft file, but for a larger radius.

    Args:
        values: Those of a settings file, with its aircraft. A path in them starts from that file's folder.
        source: That file.
        options: Those that win over it.

    Returns:
        The values and the options.
    """
    values, options = dict(values), dict(options)
    path = None
    for layer, folder in ((values, Path(source).parent), (options, Path())):
        if isinstance(vehicle := layer.get("vehicle"), Mapping) and isinstance(name := vehicle.get("model"), str):
            path, layer["vehicle"] = typed_path(name, folder), {key: vehicle[key] for key in vehicle if key != "model"}
    if path is None:
        return values, options
    from nprim_sim_workers.vehicle.model_file import read_multirotor  # which loads sdformat

    model, summary = read_multirotor(path)
    _say_once(summary)
    airframe, stated = model.airframe.model_dump(mode="json"), values.get("vehicle", {}).get("airframe", {})
    if isinstance(stated, Mapping) and isinstance(radius_m := stated.get("radius_m"), int | float):
        airframe["radius_m"] = max(airframe["radius_m"], radius_m)
    own = {"vehicle": {"airframe": airframe, "model": model.model_dump(mode="json")}}
    return overlay(overlay({"simulation": {"name": "gazebo"}}, values), own), options


_say_once = cache(print)
