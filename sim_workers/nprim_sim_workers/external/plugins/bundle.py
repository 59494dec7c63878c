"""A user's planner, checked and packed for the workers."""

from pathlib import Path

from nprim_models.core.plugins import pack_plugin
from nprim_models.errors import InputError
from nprim_models.scan import Sensor


def pack_planner(name: str, folder: Path) -> tuple[bytes, Sensor]:
    """The code of `module:Class` as a zip archive, and the sensor that it asks for."""
    planner, code = pack_plugin(name, folder, "planner")
    sensor = getattr(planner, "sensor", Sensor())
    if not (callable(planner) and callable(getattr(planner, "plan", None)) and isinstance(sensor, Sensor)):
        raise InputError(f"{name} must be a class with a method `plan`, and a `Sensor` as `sensor` if it has one")
    return code, sensor
