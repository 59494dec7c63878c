"""Reads a user's mission for `nprim sitl --mission`, as settings of a campaign."""

from pathlib import Path
from typing import Any, NamedTuple

from nprim_flight.missions.aircraft import Aircraft
from nprim_flight.missions.mission import BareMission, Goal
from nprim_flight.missions.mission_files import read_mission
from nprim_models.core.settings import parse
from nprim_models.errors import InputError
from nprim_orchestrator.campaigns.aircraft import AircraftLike


class Rehearsal(NamedTuple):
    """A mission, divided among the settings that SITL has."""

    sitl: dict[str, Any]  # fields of `Sitl`
    speed_mps: float
    aircraft: AircraftLike | None
    has_latitudes: bool  # as the user wrote it; the goals in `sitl` are in metres


def read_rehearsal(file: Path, aircraft: AircraftLike | None, speed_mps: float | None) -> Rehearsal:
    """Read and check a mission, and print any notes on how it will be flown.

    Args:
        file: A TOML mission, or a QGroundControl .plan.
        aircraft: The aircraft, if the user gave one beside the mission.
        speed_mps: A speed limit in place of the mission's.

    Raises:
        InputError: The file is wrong, the aircraft is described twice, or a goal cannot be placed in the scenario.
    """
    values, notes, home_deg = read_mission(file, uses_speed=speed_mps is None)
    if "aircraft" in values:
        if aircraft is not None:
            raise InputError(f"{file} describes an aircraft, and so does --aircraft; keep one")
        aircraft = values.pop("aircraft")
        parse(Aircraft, aircraft, f"{file}, [aircraft]")
    if speed_mps is not None:
        values.pop("speed_mps", None)
    mission = parse(BareMission, values, str(file))
    has_latitudes = any(goal.latitude_deg is not None for goal in mission.goals)
    if has_latitudes and home_deg is None:
        cure = "give its goals in metres, or use a .plan that has a Launch position"
        raise InputError(f"{file} does not say where the aircraft stands, so its latitudes have no place; {cure}")
    for note in notes:
        print(f"{note}.", flush=True)
    keys = mission.model_dump(mode="json", exclude={"speed_mps"}, exclude_none=True)
    keys["goals"] = [_in_metres(goal, home_deg) for goal in mission.goals]
    speed_mps = mission.speed_mps if speed_mps is None else speed_mps
    return Rehearsal({"mission_name": file.name, "mission": keys}, speed_mps, aircraft, has_latitudes)


def _in_metres(goal: Goal, home_deg: tuple[float, float] | None) -> dict[str, float]:
    """To the millimetre, so that the trial's identity does not depend on a machine's rounding."""
    east_m, north_m, _ = goal.offset_m(home_deg)
    height = goal.model_dump(include={"up_m", "above_ground_m"}, exclude_none=True)
    return {"east_m": round(east_m, 3), "north_m": round(north_m, 3)} | height
