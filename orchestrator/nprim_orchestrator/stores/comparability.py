"""Which flights may share a line of a table, and which lines a table."""

from collections.abc import Collection

from nprim_models.scan import Sensor
from nprim_orchestrator.stores.stored_settings import changes_between
from nprim_sim_workers.jobs.trial import Trial

TASK = ("scenario.", "vehicle.conditions.")  # the dotted keys that say what a planner is up against
# Where a trial came from, as against what it is. A scan counts by the world made of it, and code by its own hashes.
_PROVENANCE = (
    *("release", "code", "code_sha256", "shared_sensor_keys", "is_own_delay"),
    *("scenario.cloud", "scenario.world", "scenario.generator.code_sha256"),
)
_PLANNER = ("policy_sha256", "source_sha256", "build")  # what a planner's name stands for
# A planner's own settings. All that is not named here, a table shares.
_OWN = ("planner", "baseline", "guard", "input_noise", "expert", "baselines", "is_own_mount", *_PLANNER)
_POSES = {"outside": "outside pose", "lidar": "lidar odometry"}
_CODE = {"shared": "the simulator, the worlds or the judge", "planner": "the planner", "guard": "the guard"}


def setting_of(trial: Trial) -> dict[str, str]:
    """Return the parts of a trial's table heading: all that sets it apart besides its planner and guard."""
    simulation, sitl = trial.simulation, trial.sitl
    sensor = "" if trial.is_own_mount else trial.sensor.name
    if "sensor.mount_tilt_deg" in trial.swept:  # the tilt then has words of its own
        sensor = trial.sensor.kind
    parts = {
        "study": trial.study,
        "scenario": trial.scenario_name,
        "speed_mps": f"{trial.speed_mps:g} m/s",
        "sim": str(trial.labels["sim"]),
        "px4_release": str(trial.labels.get("px4_release", "")),
        "model": trial.vehicle.model.name if trial.vehicle.model else "",
        "controller": "" if trial.vehicle.controller == "se3" else trial.vehicle.controller,
        "pose": _POSES.get(sitl.pose if sitl else trial.vehicle.pose, ""),
        "gps": "ordinary GPS" if sitl and sitl.gps == "ordinary" else "",
        "compass_error_deg": f"compass {sitl.compass_error_deg:g} degrees off"
        if sitl and sitl.compass_error_deg
        else "",
        "fault": f"fault {sitl.fault}" if sitl and sitl.fault != "none" else "",
        "mission_name": f"mission {sitl.mission_name}" if sitl and sitl.mission_name else "",
        "acts": f"acts {sitl.acts}" if sitl and sitl.acts else "",
        "lidar": "fast lidar" if simulation.fast_lidar else "",
        "tracking": "perfect tracking" if simulation.perfect_tracking else "",
        "sensor": sensor,
        "worlds": "tuning worlds" if trial.worlds == "tuning" else "",
    }
    swept = {key: f"{key} = {value}" for key, value in trial.swept.items()}
    return {key: words for key, words in parts.items() if words} | swept


def table_of(trial: Trial) -> tuple[str, ...]:
    """Return a trial's heading, as far as the columns of episodes.csv tell it."""
    return tuple(words for key, words in setting_of(trial).items() if key != "worlds")


def setting_changes(old: Trial, new: Trial) -> dict[str, str]:
    """Describe every setting that differs, by its dotted key."""
    if not (old.code and new.code):  # stored before there was a `source_sha256`
        old, new = (trial.model_copy(update={"source_sha256": trial.code_sha256}) for trial in (old, new))
    return changes_between(old, new, _PROVENANCE)


def code_changes(old: Trial, new: Trial, parts: Collection[str] = tuple(_CODE)) -> list[str]:
    """Describe which of these parts of the code differ."""
    if old.code and new.code:
        changed = [part for part in parts if getattr(old.code, part) != getattr(new.code, part)]
        return [f"the code of {_CODE[part]} has changed since release {old.release}" for part in changed]
    return [f"the code has changed since release {old.release}"] if old.code or new.code else []


def table_changes(old: Trial, new: Trial, varied: str = "") -> list[str]:
    """Say why two lines cannot stand in one table, or in one figure against the dotted key `varied`."""
    laid_over = {*old.shared_sensor_keys, *new.shared_sensor_keys} - {"kind", "mount_tilt_deg"}  # those head a table
    ignored = [*_OWN, "swept", varied, *(f"sensor.{key}" for key in Sensor.model_fields if key not in laid_over)]
    if "yopo" in (old.baseline, new.baseline):
        ignored.append("scenario.tolerance_m")
    if old.is_own_delay or new.is_own_delay or not (old.code or new.code):  # without `code`, it was not recorded
        ignored.append("vehicle.navigation.delay_s")
    if varied == "scenario":
        ignored.append("scenario_name")
    if varied.startswith("scenario."):  # a scan's world and fence follow from the rest
        ignored += ["scenario.site_sha256", "scenario.fence"]
    if is_same_planner := old.planner == new.planner:
        ignored = [key for key in ignored if key not in _PLANNER]
    prefixes = tuple(f"{key}." for key in ignored)
    changes = [line for key, line in setting_changes(old, new).items() if not f"{key}.".startswith(prefixes)]
    parts = ["shared", *["planner"] * is_same_planner, *["guard"] * (old.guard == new.guard)]
    return changes + code_changes(old, new, parts)
