"""QGroundControl's .plan files. Whatever in one would not be flown as it was drawn is refused."""

from typing import Any, Literal

from pydantic import BaseModel, Field, ValidationError

from nprim_models.errors import InputError

_WAYPOINT, _RETURN, _LAND, _TAKE_OFF, _CHANGE_SPEED = 16, 20, 21, 22, 178
_VERTICAL_SPEEDS = (2, 3)  # of the kinds of speed
_ABOVE_LAUNCH = (3, 6)  # MAVLink's frames


class _Item(BaseModel):
    type: str
    command: int = 0
    frame: int = 0
    params: list[float | None] = Field([None] * 7, min_length=7, max_length=7)


class _Items(BaseModel):
    items: list[_Item]


class _Plan(BaseModel):
    fileType: Literal["Plan"]
    version: Literal[1]
    mission: _Items
    geoFence: dict[str, Any] = {}


def mission_from_plan(text: str, name: str) -> dict[str, Any]:
    """The same settings as a mission file's."""
    try:
        plan = _Plan.model_validate_json(text)
    except ValidationError as error:
        first = error.errors()[0]
        problem = ": ".join(filter(None, [".".join(map(str, first["loc"])), first["msg"]]))
        raise InputError(f"{name} is not a QGroundControl plan: {problem}") from None
    if any(plan.geoFence.get(shape) for shape in ("polygons", "circles", "polygon")):
        raise InputError(f"{name} has a geofence, which the planner cannot follow; remove it, and give PX4 its own")

    mission: dict[str, Any] = {"goals": [], "finish": "hold"}
    for number, item in enumerate(plan.mission.items, 1):
        try:
            _add(item, mission)
        except ValueError as error:
            raise InputError(f"{name}: item {number} {error}") from None
    if not mission["goals"]:
        raise InputError(f"{name} has no waypoint")
    return mission


def _add(item: _Item, mission: dict[str, Any]) -> None:
    goals, (first, second, _, _, latitude, longitude, altitude) = mission["goals"], item.params
    place = {"latitude_deg": latitude, "longitude_deg": longitude}
    if item.type != "SimpleItem":
        raise ValueError("is a survey or another pattern; use plain waypoints")
    if mission["finish"] == "land":
        raise ValueError("comes after the landing")
    if item.command in (_WAYPOINT, _TAKE_OFF) and (item.frame not in _ABOVE_LAUNCH or altitude is None):
        raise ValueError("has an altitude that is not relative to launch")

    if item.command == _TAKE_OFF and not goals:
        mission["take_off_m"] = altitude  # straight up from where the aircraft stands
    elif item.command == _CHANGE_SPEED and first in _VERTICAL_SPEEDS:
        raise ValueError("sets a climb or descent speed, which is not supported")
    elif item.command == _CHANGE_SPEED and not goals:
        if second is not None and second > 0:
            mission["speed_mps"] = second
    elif item.command == _WAYPOINT and first:
        raise ValueError("has a hold time, which is not supported")
    elif item.command == _WAYPOINT:
        goals.append(place | {"up_m": altitude})
    elif item.command in (_LAND, _RETURN) and goals:
        if item.command == _RETURN:
            goals.append({"east_m": 0.0, "north_m": 0.0, "up_m": mission.get("take_off_m", goals[0]["up_m"])})
        elif latitude or longitude:
            goals.append(place | {"up_m": goals[-1]["up_m"]})
        mission["finish"] = "land"
    else:
        known = "a take-off and a speed at the start, waypoints, and then a landing or a return"
        raise ValueError(f"is MAVLink command {item.command}, but a plan may hold only {known}")
