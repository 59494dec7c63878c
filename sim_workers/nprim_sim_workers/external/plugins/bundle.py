"""A user's planner, checked and packed for the workers."""

from pathlib import Path

from nprim_flight.navigation.user_planner import sensor_of
from nprim_models.core.plugins import pack_plugin
from nprim_models.scan import Sensor


def pack_planner(name: str, folder: Path) -> tuple[bytes, Sensor]:
    """The code of `module:Class` as a zip archive, and the sensor that it asks for."""
    planner, code = pack_plugin(name, folder, "planner")
    return code, sensor_of(planner, name)
