"""Loads a mission and its aircraft from the user's files."""

from pathlib import Path

from nprim_flight.missions.aircraft import RealAircraft
from nprim_flight.missions.mission import Mission
from nprim_flight.missions.plan_file import Plan, read_plan
from nprim_models.core.config_files import read_text, read_toml
from nprim_models.core.settings import parse
from nprim_models.errors import InputError


def read_mission(file: Path, uses_speed: bool) -> Plan:
    """Return the unchecked keys of a TOML mission or a .plan. `uses_speed` is as for `read_plan`."""
    if file.suffix.lower() == ".plan":
        return read_plan(read_text(file), str(file), uses_speed)
    return Plan(read_toml(file), [])


def load_mission(file: Path, aircraft_file: Path | None, speed_mps: float | None) -> Mission:
    """Read and check a mission, and print any notes on how it will be flown.

    Args:
        file: A TOML mission, or a QGroundControl .plan.
        aircraft_file: The aircraft, if the mission has no `[aircraft]` table.
        speed_mps: A speed limit in place of the mission's.

    Raises:
        InputError: A file is wrong, or the aircraft is described twice or not at all.
    """
    values, notes, _ = read_mission(file, uses_speed=speed_mps is None)
    if aircraft_file:
        if "aircraft" in values:
            raise InputError(f"{file} describes an aircraft, and so does --aircraft; keep one")
        values["aircraft"] = aircraft = read_toml(aircraft_file)
        parse(RealAircraft, aircraft, str(aircraft_file))
    if "aircraft" not in values:
        raise InputError(f"{file} describes no aircraft; add --aircraft FILE.toml, with its radius and lidar")
    if speed_mps is not None:
        parse(Mission, values | {"speed_mps": Mission.model_fields["speed_mps"].default}, str(file))
        mission = parse(Mission, values | {"speed_mps": speed_mps})
    else:
        mission = parse(Mission, values, str(file))
    for note in notes:
        print(f"{note}.", flush=True)
    return mission
