"""`nprim.sitl`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from nprim_dashboards import LOOPBACK
from nprim_orchestrator.api.arguments import (
    FINAL_METRICS,
    PathLike,
    as_list,
    as_path,
    job_metrics,
    optional_path,
    settings_from,
)
from nprim_orchestrator.campaigns import sitl as software_in_the_loop
from nprim_orchestrator.campaigns.aircraft import AircraftLike, load_with_aircraft
from nprim_orchestrator.campaigns.rehearsal import read_rehearsal
from nprim_sim_workers.sitl.parameter_file import read_parameter_file


def sitl(
    policy: PathLike | None = None,
    *,
    out: PathLike,
    scenario: PathLike | None = None,
    mission: PathLike | None = None,
    episodes: int | None = None,
    seed: int | None = None,
    speed_mps: float | None = None,
    px4: PathLike | None = None,
    pose: str | None = None,
    px4_parameters: PathLike | None = None,
    gps: str = "rtk",
    compass_error_deg: float = 0.0,
    faults: str | Sequence[str] = "none",
    acts: str | Sequence[str] = (),
    sim: str | None = None,
    preset: str | None = None,
    aircraft: AircraftLike | None = None,
    config: PathLike | None = None,
    metrics_port: int | None = None,
    metrics_host: str = LOOPBACK,
    pushgateway: str | None = None,
    **settings: Any,
) -> Path:
    """Fly the aircraft's own flight program through a simulated world, in real time and over real sockets.

    Args:
        policy: A shipped policy, a policy file or `module:Class`. It has the full guard. Default: `neural-primitive`.
        out: The results' folder. Calling it again on the same folder resumes.
        scenario: Any that `bench` takes. Default: `dense`.
        mission: A TOML mission or a .plan, flown from under the scenario's start. Default: the scenario's own goals.
        episodes: Flights for each fault. One takes most of a minute. Default: 1.
        seed: Runs with different seeds share no world. Default: 0.
        speed_mps: The speed limit. Default: the mission's, or 4.
        px4: A PX4 SITL build. Default: our stand-in autopilot, which is not PX4.
        pose: The estimator's source: `gps`; `outside`, a late and drifting external pose; or `lidar`, our odometry.
            Default: `lidar` for an aircraft with an `[odometry]` table, and otherwise `gps`.
        px4_parameters: Your aircraft's parameters, as QGroundControl saves them. Its gains and failsafes are flown.
        gps: `rtk`, or `ordinary` for a receiver that wanders by 1 m, and 2 m in height. That needs `px4`.
        compass_error_deg: How far the compass reads from the true heading. That needs `px4`.
        faults: Faults to inject, one a flight, or `all`.
        acts: An operator's acts, each after its seconds since the last, such as `5:pause,3:resume,4:return`.
        sim: `native` (the default) or `gazebo`.
        preset: `paper` (the default), or `field`: a 1.8 kg aircraft with a Mid-360, flown through PX4.
        aircraft: An aircraft file, or a dict of its keys. Other arguments win over it.
        config: A TOML file of a campaign's settings. Arguments win over it.
        metrics_port: Serve Prometheus metrics on this port while it runs.
        metrics_host: The interface to serve them on.
        pushgateway: The URL of a Pushgateway for their final values.
        **settings: Any key of that file, with a dict for a table.

    Returns:
        The results' folder, for `load_results`.

    Raises:
        InputError: A setting is wrong, or the policy is not fit to fly an aircraft.
    """
    own: dict[str, Any] = {}
    has_latitudes = False
    if mission is not None:
        own, speed_mps, aircraft, has_latitudes = read_rehearsal(as_path(mission), aircraft, speed_mps)
    arguments = {
        "planners": as_list(policy),
        "scenarios": as_list(scenario),
        "episodes": episodes,
        "seed": seed,
        "preset": preset,
        "simulation": {"name": sim},
        "speeds_mps": None if speed_mps is None else [speed_mps],
    }
    campaign = load_with_aircraft(
        software_in_the_loop.SITL_CAMPAIGN,
        optional_path(config),
        aircraft,
        settings_from(arguments, settings),
        is_sitl=True,
    )
    if pose is None:
        pose = "lidar" if campaign.vehicle.pose == "lidar" else "gps"
    if has_latitudes and pose != "gps":
        print(f"{mission}: without GPS, a real flight of it needs odometry.origin_deg and heading_deg.", flush=True)
    autopilot = settings_from({"pose": pose, "gps": gps, "compass_error_deg": compass_error_deg}, {})
    autopilot |= own | {"acts": ",".join(as_list(acts) or [])}
    if px4_parameters is not None:
        autopilot["parameters"] = read_parameter_file(as_path(px4_parameters))
    folder = as_path(out)
    with job_metrics("sitl", folder / FINAL_METRICS, metrics_port, metrics_host, pushgateway) as metrics:
        software_in_the_loop.sitl(campaign, optional_path(px4), autopilot, as_list(faults) or [], folder, metrics)
    return folder
