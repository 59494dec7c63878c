"""What a policy file says about itself: how to fly it, and where it came from."""

from typing import Any, TypeVar

from pydantic import Field, field_validator, model_validator

from nprim_models.core.settings import Settings, parse
from nprim_models.errors import unknown_name
from nprim_models.planners.network_io import DEFAULT_IMAGE_SHAPE, DEFAULT_POINTS, InputKind, OutputKind
from nprim_models.policies.registry import POLICY_KINDS, PolicyKind
from nprim_models.primitives.library import Library
from nprim_models.primitives.reach import sensor_for
from nprim_models.scan import Sensor, SensorKind

VERSION = 1  # of the policy format
_MAX_INPUT_SIZE = 2**20  # numbers in one input; a 640 x 480 image fits

_Declaration = TypeVar("_Declaration", bound="DeclaredInput")


class Mount(Settings):
    """A kind of sensor, and the tilts at which it may be mounted."""

    kind: SensorKind
    tilt_deg: tuple[float, float]  # the lowest and the highest


MID360_MOUNT = Mount(kind="mid360", tilt_deg=(-30, -10))  # where it sees above and below the way ahead: docs/sensors.md


class Example(Settings):
    """An input, and the network's output for it on the machine that exported it. The self-test repeats it."""

    points: list[Any]  # the first input, which may also be an image
    state: list[Any]
    output: list[Any]


class DeclaredInput(Settings):
    """The first input of a custom network."""

    input: InputKind
    input_shape: tuple[int, int]  # of one sample

    @classmethod
    def declared(cls: type[_Declaration], source: str, **values: Any) -> _Declaration:
        """Validate what a user declared. None stands for "not given", and `source` names where, for the message."""
        default_shape = (DEFAULT_POINTS, 3) if values.get("input") == "points" else DEFAULT_IMAGE_SHAPE
        given = {key: value for key, value in values.items() if value is not None}
        return parse(cls, {"input_shape": default_shape} | given, source)

    @model_validator(mode="after")
    def _has_valid_shape(self) -> "DeclaredInput":
        rows, columns = self.input_shape
        if min(rows, columns) < 1 or rows * columns > _MAX_INPUT_SIZE:
            raise ValueError(f"input_shape {self.input_shape} must hold from 1 to {_MAX_INPUT_SIZE:,} numbers")
        if self.input == "points" and columns != 3:
            raise ValueError(f"the input_shape of points is (count, 3), and {self.input_shape} is not")
        return self


class Interface(DeclaredInput):
    """What a custom network takes and gives."""

    output: OutputKind


class PolicyMetadata(Settings):
    """The `settings` attribute of a policy file."""

    version: int = VERSION
    recipe: str  # its kind in the registry
    points: int | None = Field(ge=1)  # how many the network must be given, if that is fixed
    sensor: Sensor  # the one that it was trained with
    mounts: tuple[Mount, ...]  # those that it may fly a real aircraft with
    library: Library = Library()  # of the primitives that it stands for
    interface: Interface | None = None  # only where the network declares one
    takes_tracks: bool = Field(False, exclude_if=lambda value: not value)  # as a third input, with the longer state
    provenance: dict[str, Any] = Field(default_factory=dict)

    @field_validator("recipe")
    @classmethod
    def _is_registered(cls, recipe: str) -> str:
        if recipe not in POLICY_KINDS:
            raise ValueError(str(unknown_name("kind of policy", recipe, POLICY_KINDS)))
        return recipe

    @model_validator(mode="after")
    def _declares_interface(self) -> "PolicyMetadata":
        if self.interface is None and self.kind.planner == PolicyKind.planner:
            raise ValueError("interface is missing")
        return self

    @property
    def kind(self) -> PolicyKind:
        """Its entry in the registry."""
        return POLICY_KINDS[self.recipe]

    @property
    def baseline(self) -> str | None:
        """The name of the published planner that it reimplements, or None for one of ours or a user's."""
        return self.recipe if self.kind.is_baseline else None

    def sensor_at(self, speed_mps: float) -> Sensor:
        """The sensor that it flies with in simulation at this speed limit, unless the user chooses another."""
        return sensor_for(self.sensor, speed_mps) if self.kind.range_grows_with_speed else self.sensor

    def mount_problem(self, sensor: Sensor) -> str | None:
        """Why it may not fly an aircraft that has this sensor, as words to follow its name. None if it may."""
        tilts_deg = [mount.tilt_deg for mount in self.mounts if mount.kind == sensor.kind]
        if not tilts_deg:
            return f"was not trained for a {sensor.kind}; fly neural-primitive"
        if any(low <= sensor.mount_tilt_deg <= high for low, high in tilts_deg):
            return None
        allowed = " or ".join(f"{low:g} to {high:g}" for low, high in tilts_deg)
        problem = f"was not trained for a tilt of {sensor.mount_tilt_deg:g} degrees"
        return f"{problem}; mount the lidar at {allowed} (nose down)"

    def to_json(self) -> str:
        """An absent interface is left out, so that earlier releases can still read the kinds that they know."""
        return self.model_dump_json(exclude=None if self.interface else {"interface"})
