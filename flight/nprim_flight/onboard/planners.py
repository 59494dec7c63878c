"""The two kinds of planner that can fly an aircraft: a policy file, and a user's own `module:Class`.

Only a policy needs torch, so it is imported when one is loaded.
"""

import hashlib
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from nprim_flight.navigation.user_planner import UserPlanner, sensor_of
from nprim_models.core.plugins import is_plugin_name, load_plugin, pack_plugin
from nprim_models.errors import InputError, NprimError
from nprim_models.planners.protocol import Briefing, Planner
from nprim_models.policies.shipped import existing_policy_path
from nprim_models.scan import Sensor

if TYPE_CHECKING:
    from nprim_models.policies.policy import Policy

_LIDAR_RANGE_M = 40.0  # the Mid-360's, on a surface that reflects 10 %


class OnboardPlanner(Protocol):
    """A loaded policy or planner class, from which a planner is built for each flight."""

    name: str
    sha256: str  # of the policy file, or of the packed code
    is_policy: bool

    def sensor_from(self, lidar: Sensor) -> Sensor:
        """Return the aircraft's lidar as the planner uses it, or raise `InputError` if the planner cannot fly on it."""

    def build(self, briefing: Briefing, sensor: Sensor) -> Planner:
        """Build the planner for one flight, with nothing around it."""


class OnboardPolicy:
    """A policy file."""

    is_policy = True

    def __init__(self, policy: "Policy", name: str) -> None:
        self.name, self.sha256, self._policy = name, policy.sha256, policy

    def sensor_from(self, lidar: Sensor) -> Sensor:
        if not self._policy.passes_self_test():
            cause = "here it does not compute what it did in training; reinstall it"
            raise InputError(f"{self.name} fails its self-test: {cause}")
        if problem := self._policy.metadata.mount_problem(lidar):
            raise InputError(f"{self.name} {problem}")
        metadata = self._policy.metadata
        if not metadata.kind.range_grows_with_speed:
            return lidar
        # The lidar's range has grown with the speed limit from the default, as a policy's own does in a benchmark.
        return lidar.model_copy(update={"range_m": lidar.range_m * metadata.sensor.range_m / Sensor().range_m})

    def build(self, briefing: Briefing, sensor: Sensor) -> Planner:
        return self._policy.planner(briefing, sensor, np.random.default_rng(0))


class OnboardClass:
    """A user's planner class."""

    is_policy = False

    def __init__(self, planner_class: Any, name: str, sha256: str) -> None:
        self.name, self.sha256 = name, sha256
        self._class, self._wanted = planner_class, sensor_of(planner_class, name)

    def sensor_from(self, lidar: Sensor) -> Sensor:
        """The lidar's points stand in for those of any other lidar, as with `nprim bench --sensor mid360`."""
        wanted = self._wanted
        for is_lacking, what in (
            (wanted.spec.is_camera, f"a {wanted.kind} camera"),
            (wanted.rate_hz > lidar.rate_hz, f"{wanted.rate_hz:g} scans a second"),
            (wanted.range_m > _LIDAR_RANGE_M, f"a range of {wanted.range_m:g} m"),
        ):
            if is_lacking:
                has = f"a Mid-360 lidar, with {lidar.rate_hz:g} scans a second out to {_LIDAR_RANGE_M:g} m"
                raise InputError(f"{self.name} asks for {what}, and the aircraft's only sensor is {has}")
        return lidar.model_copy(update={"range_m": max(lidar.range_m, wanted.range_m)})

    def build(self, briefing: Briefing, sensor: Sensor) -> Planner:
        try:
            return UserPlanner(self._class, briefing, sensor, is_guarded=True)
        except (Exception, SystemExit) as error:
            raise InputError(f"{self.name} cannot be built from a briefing: {cause_of(error)}") from None


def require_planner_exists(name: str) -> None:
    """Refuse a missing policy file at once. A user's module is not imported here, as only its own process runs it."""
    if not is_plugin_name(name):
        existing_policy_path(name)


def load_planner(name: str, folder: Path = Path()) -> OnboardPlanner:
    """Load a shipped policy, a policy file, or `module:Class`, whose module is also looked for in `folder`."""
    if is_plugin_name(name):
        sha256 = hashlib.sha256(pack_plugin(name, folder, "planner").code).hexdigest()
        return OnboardClass(load_plugin(name, folder, "planner"), name, sha256)
    try:
        import torch

        from nprim_models.policies.policy import Policy, read_policy_file
    except (ImportError, OSError) as error:
        raise NprimError(f"the planner does not load ({error}); on a Jetson, install NVIDIA's torch") from None
    torch.set_num_threads(1)
    file = existing_policy_path(name)
    return OnboardPolicy(Policy(read_policy_file(file), str(file)), file.name)


def cause_of(error: BaseException) -> str:
    """An exception in one line. TorchScript puts a traceback before its message."""
    last_line = str(error).strip().rpartition("\n")[2]
    return f"{type(error).__name__}: {last_line}"
