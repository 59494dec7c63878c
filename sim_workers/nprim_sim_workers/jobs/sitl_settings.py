"""The settings that only a SITL trial has: its autopilot, that autopilot's sensors, and the fault to inject."""

from typing import Any, Literal, get_args

from pydantic import Field

from nprim_models.core.settings import Settings

Injection = Literal[
    "none",
    "interrupt",
    "policy-raises",
    "policy-nan",
    "planner-hang",
    "planner-kill",
    "lidar-silent",
    "lidar-covered",
    "odometry-stale",
    "odometry-nan",
    "position-jump",
    "heading-jump",
    "pose-lost",
    "held",
    "fence",
    "battery-low",
    "remote-lost",
    "sticks",
    "mode-switch",
    "link-lost",
    "program-stall",
    "program-kill",
]
INJECTIONS: tuple[Injection, ...] = get_args(Injection)
OUTSIDE_POSE_INJECTIONS = ("position-jump", "heading-jump", "pose-lost")  # with GPS, PX4 would just reject a jump


class Sitl(Settings):
    px4_sha256: str | None = None  # of the program; None is the stand-in
    pose: Literal["gps", "outside", "lidar"] = "gps"
    fault: Injection = "none"
    gps: Literal["rtk", "ordinary"] = "rtk"
    compass_error_deg: float = Field(0.0, ge=-180, le=180)
    parameters: dict[str, float] = Field(default_factory=dict)  # the user's own, by their names in PX4
    # The user's own mission, with its goals in metres. Its speed and its aircraft are the trial's.
    mission: dict[str, Any] = Field(default_factory=dict, exclude_if=lambda value: not value)
    mission_name: str = Field("", exclude_if=lambda value: not value)
    acts: str = Field("", exclude_if=lambda value: not value)  # an operator's, as `sitl.operator_script` reads them

    @property
    def name(self) -> str:
        return "sitl-px4" if self.px4_sha256 else "sitl-stand-in"
