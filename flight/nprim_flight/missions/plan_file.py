"""Reads QGroundControl's .plan files. Whatever would not be flown as drawn is refused, in that program's words.

QGroundControl numbers the items as the file lists them, from 1. It shows a speed or a camera command as a setting of
the waypoint before it, or of Mission Start.
"""

from typing import Any, Literal, NamedTuple

from pydantic import BaseModel, Field, ValidationError

from nprim_flight.missions.mission import MAX_GOALS, Goal, Mission
from nprim_models.errors import InputError

_WAYPOINT = 16  # MAV_CMD_NAV_WAYPOINT
_RETURN = 20  # MAV_CMD_NAV_RETURN_TO_LAUNCH
_LAND = 21  # MAV_CMD_NAV_LAND
_TAKE_OFF = 22  # MAV_CMD_NAV_TAKEOFF
_CHANGE_SPEED = 178  # MAV_CMD_DO_CHANGE_SPEED
_VERTICAL_SPEEDS = (2, 3)  # SPEED_TYPE_CLIMB_SPEED and SPEED_TYPE_DESCENT_SPEED
_ABOVE_LAUNCH = (3, 6)  # MAV_FRAME_GLOBAL_RELATIVE_ALT, and its _INT form
_ABOVE_TERRAIN = (10, 11)  # MAV_FRAME_GLOBAL_TERRAIN_ALT, and its _INT form
_CALCULATED_ABOVE_TERRAIN = 3  # an AltitudeMode, for which QGroundControl adds its own map's terrain to the Altitude
_MAX_LISTED = 3  # problems or places that one message names
_CAMERA_COMMANDS = {  # of MAVLink's common set
    *(80, 195, 196, 197, 198, 201),  # where the camera looks: a region of interest
    *(204, 205, 220, 1000, 1001),  # the gimbal
    *(200, 202, 203, 206, 214, 260, 2003),  # triggers
    *range(521, 535),  # the camera's settings and storage
    *(2000, 2001, 2002, 2004, 2005, 2010, 2800),  # photos and tracking
    *range(2500, 2506),  # video
}


class _Item(BaseModel):
    type: str
    command: int = 0
    frame: int = 0
    params: list[float | None] = Field([None] * 7, min_length=7, max_length=7)
    AltitudeMode: int | None = None
    Altitude: float | None = None  # as the user typed it

    @property
    def height(self) -> dict[str, float]:
        """Its height as a goal's key and value, or nothing if that is neither above the launch nor the terrain."""
        if self.AltitudeMode == _CALCULATED_ABOVE_TERRAIN and self.frame not in _ABOVE_LAUNCH:
            return {} if self.Altitude is None else {"above_ground_m": self.Altitude}
        key = "up_m" if self.frame in _ABOVE_LAUNCH else "above_ground_m" if self.frame in _ABOVE_TERRAIN else None
        return {key: self.params[6]} if key and self.params[6] is not None else {}


class _Mission(BaseModel):
    items: list[_Item]
    hoverSpeed: float | None = None
    plannedHomePosition: list[float | None] | None = None


class _File(BaseModel):
    fileType: Literal["Plan"]
    version: Literal[1]
    mission: _Mission
    geoFence: dict[str, Any] = {}


class Plan(NamedTuple):
    """What a .plan file amounts to."""

    settings: dict[str, Any]  # the same as a mission file's
    notes: list[str]  # for the user: how the flight differs from what QGroundControl shows
    home_deg: tuple[float, float] | None = None  # the latitude and longitude at which the plan expects the launch


def read_plan(text: str, name: str, uses_speed: bool = True) -> Plan:
    """Convert a plan to the keys of a mission file.

    Args:
        text: The file's content.
        name: The file's name, for messages.
        uses_speed: False if the user has given a speed in place of the plan's.

    Raises:
        InputError: It is no plan, or holds something that cannot be flown as drawn.
    """
    file, reader = _parsed(text, name), _Reader()
    for number, item in enumerate(file.mission.items, 1):
        reader.read(number, item)
    if uses_speed:
        reader.choose_speed(file.mission.hoverSpeed)
    if (count := len(reader.goals)) > MAX_GOALS:
        reader.problems.append(f"it has {count:,} waypoints; the limit is {MAX_GOALS:,}")
    if reader.problems:
        raise InputError(f"{name}: {_listed(reader.problems, '; ')}")
    if not count:
        raise InputError(f"{name} has no waypoint")
    if reader.skipped_after:
        places = _listed([*dict.fromkeys(reader.skipped_after)], ", ")
        reader.notes.append(f"skipping the camera and gimbal commands after {places}")
    latitude, longitude, *_ = [*(file.mission.plannedHomePosition or []), None, None]
    home_deg = None if latitude is None or longitude is None else (latitude, longitude)
    return Plan(reader.settings | {"goals": reader.goals}, [f"{name}: {note}" for note in reader.notes], home_deg)


def _parsed(text: str, name: str) -> _File:
    try:
        file = _File.model_validate_json(text)
    except ValidationError as error:
        first = error.errors()[0]
        problem = ": ".join(filter(None, [".".join(map(str, first["loc"])), first["msg"]]))
        raise InputError(f"{name} is not a QGroundControl plan: {problem}") from None
    if any(file.geoFence.get(shape) for shape in ("polygons", "circles", "polygon")):
        raise InputError(f"{name} has a geofence, which the planner cannot follow; remove it, and give PX4 its own")
    return file


class _Reader:
    """Takes a plan's items in turn, and gathers settings, goals, problems and notes."""

    def __init__(self) -> None:
        self.settings: dict[str, Any] = {"finish": "hold"}
        self.goals: list[dict[str, Any]] = []
        self.problems: list[str] = []
        self.notes: list[str] = []
        self.skipped_after: list[str] = []
        self._speeds_mps: dict[str, float] = {}  # by their names in QGroundControl
        self._previous, self._shows_speed = "Mission Start", True  # the last item that is not a setting of another
        self._is_numbered = True

    def read(self, number: int, item: _Item) -> None:
        name = f"item {number}"
        if not self._is_numbered:
            return
        if item.type != "SimpleItem":
            self._is_numbered = False  # a pattern takes many numbers, and no later problem could be named
            self.problems.append(f"{name} is a survey or another pattern; use plain waypoints")
        elif item.command in _CAMERA_COMMANDS:
            self.skipped_after.append(self._previous)
        elif item.command == _CHANGE_SPEED:
            self._read_speed(self._previous if self._shows_speed else name, item)
        else:
            self._previous, self._shows_speed = name, item.command == _WAYPOINT
            self._read_move(name, item)

    def choose_speed(self, hover_mps: float | None) -> None:
        """QGroundControl sends no Hover speed to an aircraft and always writes one, so it can only lower the limit."""
        speeds_mps = self._speeds_mps or {"the default": Mission.model_fields["speed_mps"].default}
        if hover_mps is not None and hover_mps > 0:
            speeds_mps = speeds_mps | {"the Hover speed": hover_mps}
        lowest = min(speeds_mps, key=speeds_mps.__getitem__)
        self._set("speed_mps", speeds_mps[lowest], lowest, "m/s")
        if speeds_mps[lowest] < max(self._speeds_mps.values(), default=hover_mps or 0):
            self.notes.append(f"the lowest speed holds, which is {lowest}, {speeds_mps[lowest]:g} m/s")

    def _read_speed(self, owner: str, item: _Item) -> None:
        kind, speed_mps, *_ = item.params
        if kind in _VERTICAL_SPEEDS:
            self.problems.append(f"{owner} sets a climb or descent speed, which is not supported")
        elif self.goals:
            self.problems.append(f"{owner} changes the Flight speed on the way; set one speed, in Mission Start")
        elif speed_mps is not None and speed_mps > 0:
            name = f"the Flight speed of {owner}"
            self._speeds_mps[name] = min(speed_mps, self._speeds_mps.get(name, speed_mps))

    def _read_move(self, name: str, item: _Item) -> None:
        hold_s, _, _, _, latitude, longitude, _ = item.params
        goals, settings, height = self.goals, self.settings, item.height
        if settings["finish"] == "land":
            self.problems.append(f"{name} comes after the landing")
        elif item.command in (_WAYPOINT, _TAKE_OFF) and not height:
            self.problems.append(f"{name} has an Altitude that is not relative to launch or to the terrain")
        elif item.command == _TAKE_OFF and not goals:  # straight up from where the aircraft stands
            self._set("take_off_m", next(iter(height.values())), f"the Altitude of {name} (Takeoff)", "m")
        elif item.command == _WAYPOINT:
            if hold_s:
                self.problems.append(f"{name} has a hold time, which is not supported")
            for key, altitude in height.items():
                self._check(Goal, key, altitude, f"the Altitude of {name}", "m")
            self._add_goal(name, latitude, longitude, height)
        elif item.command == _RETURN and goals:
            goals.append({"east_m": 0.0, "north_m": 0.0} | self._return_height())
            settings["finish"] = "land"
        elif item.command == _LAND and goals:
            if latitude or longitude:
                self._add_goal(name, latitude, longitude, _height_of(goals[-1]))
            settings["finish"] = "land"
        elif item.command in (_LAND, _RETURN):
            if not self.problems:  # else the waypoints before it were refused
                self.problems.append(f"{name} ends the flight before any waypoint")
        else:
            known = "a Takeoff at the start, waypoints, and then a Land or a Return To Launch"
            self.problems.append(f"{name} is MAVLink command {item.command}, but a plan may hold only {known}")

    def _return_height(self) -> dict[str, float]:
        """After a waypoint above the terrain, the way back follows the terrain too."""
        if "above_ground_m" in self.goals[-1]:
            return _height_of(self.goals[-1])
        return {"up_m": self.settings["take_off_m"]} if "take_off_m" in self.settings else _height_of(self.goals[0])

    def _add_goal(self, name: str, latitude: float | None, longitude: float | None, height: dict[str, float]) -> None:
        self._check(Goal, "latitude_deg", latitude, f"the Latitude of {name}", "degrees")
        self._check(Goal, "longitude_deg", longitude, f"the Longitude of {name}", "degrees")
        self.goals.append({"latitude_deg": latitude, "longitude_deg": longitude} | height)

    def _set(self, key: str, value: float | None, name: str, unit: str) -> None:
        self._check(Mission, key, value, name, unit)
        self.settings[key] = value

    def _check(self, model: type[BaseModel], key: str, value: float | None, name: str, unit: str) -> None:
        """Note a problem if the value is outside the limits that a mission file has for this key."""
        limits = model.model_fields[key].metadata
        low, high = (next(getattr(limit, end) for limit in limits if hasattr(limit, end)) for end in ("ge", "le"))
        if value is None:
            self.problems.append(f"{name} is missing")
        elif not low <= value <= high:
            self.problems.append(f"{name} is {value:g} {unit}, and must be {low:g} to {high:g}")


def _height_of(goal: dict[str, Any]) -> dict[str, float]:
    return {key: goal[key] for key in ("up_m", "above_ground_m") if key in goal}


def _listed(items: list[str], between: str) -> str:
    more = [f"and {len(items) - _MAX_LISTED:,} more"] if len(items) > _MAX_LISTED else []
    return between.join(items[:_MAX_LISTED] + more)
