"""Where a user's build of an official planner is, and the files in it that the bridge needs."""

import hashlib
import shutil
from collections.abc import Iterable
from pathlib import Path

from nprim_models.core.files import typed_path
from nprim_models.core.settings import Settings
from nprim_models.errors import InputError

PREFIX = "official-"
# By their role. Settings come from the user's own files, and the bridge changes only what the benchmark decides.
_FILES = {
    "ego": {
        "planner": "*/lib/ego_planner/ego_planner_node",
        "server": "*/lib/ego_planner/traj_server",
        "settings": "src/**/plan_manage/launch/advanced_param.xml",
    },
    "fast": {
        "planner": "*/lib/plan_manage/fast_planner_node",
        "server": "*/lib/plan_manage/traj_server",
        "settings": "src/**/plan_manage/launch/kino_algorithm.xml",
    },
    "super": {"planner": "*/lib/super_planner/fsm_node", "settings": "src/**/super_planner/config/{profile}.yaml"},
    "yopo": {"planner": "run/test_yopo_ros_new.py", "settings": "flightlib/configs/traj_opt.yaml"},
}
OFFICIAL_PLANNERS = tuple(PREFIX + name for name in _FILES)


class Ros(Settings):
    """Each planner's catkin workspace, or YOPO's checkout. On a cluster, they are at the same place on every node."""

    python: str = "/usr/bin/python3"  # one that has rospy
    ego: str | None = None
    fast: str | None = None
    super: str | None = None
    yopo: str | None = None
    yopo_python: str = "/usr/bin/python3"  # one that has torch too


class Build(Settings):
    """The files of a user's build of an official planner, with their hash."""

    python: str
    interpreter: str | None  # of a planner that is a script
    files: dict[str, str]  # by role
    sha256: str

    def lack(self) -> str | None:
        """Return what this machine lacks to run the same build, if anything."""
        needed = [self.python, *filter(None, [self.interpreter]), *self.files.values()]
        if missing := [file for file in needed if not (Path(file).exists() or shutil.which(file))]:
            return f"{missing[0]} does not exist"
        return (
            None
            if _hash_of(map(Path, self.files.values())) == self.sha256
            else f"{self.files['planner']} is another build"
        )


def _hash_of(files: Iterable[Path]) -> str:
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()


def find_build(ros: Ros, name: str, profile: str, folder: Path) -> Build:
    """Find the planner's files in its workspace, which is relative to `folder`, or raise `InputError`."""
    if (place := getattr(ros, name)) is None:
        raise InputError(
            f'{PREFIX}{name} needs your build of it: put ros.{name} = "ITS WORKSPACE" in the campaign file'
        )
    workspace, files = typed_path(place, folder).resolve(), {}
    for role, pattern in _FILES[name].items():
        if not (found := sorted(workspace.glob(pattern := pattern.format(profile=profile)))):
            raise InputError(f"{workspace} has no {pattern}: is it a built workspace of {name}?")
        files[role] = found[0]
    return Build(
        python=ros.python,
        interpreter=ros.yopo_python if name == "yopo" else None,
        files={role: str(file) for role, file in files.items()},
        sha256=_hash_of(files.values()),
    )
