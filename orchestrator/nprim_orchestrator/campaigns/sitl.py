"""`nprim sitl`: the flight program against an autopilot, into the same rows and report as a benchmark's."""

import hashlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, get_args

from nprim_dashboards.catalogue import Metrics
from nprim_flight.control.px4_steering import PLANNING_DELAY_S, Control
from nprim_flight.drivers.px4.parameters import harmful_parameters
from nprim_flight.missions.aircraft import LIDAR_KIND, Aircraft
from nprim_flight.onboard.planners import OnboardPolicy
from nprim_models.core.settings import differences, parse
from nprim_models.errors import InputError, NprimError, unknown_name
from nprim_models.policies.policy import Policy
from nprim_orchestrator.campaigns.campaign import Campaign, Variant
from nprim_orchestrator.campaigns.flight_counts import count_flight, count_stored
from nprim_orchestrator.campaigns.trials import Folders, resolve
from nprim_orchestrator.reporting.publishing import publish
from nprim_orchestrator.reporting.summary import Summary
from nprim_orchestrator.stores.folder import claim_folder
from nprim_orchestrator.stores.results import open_results
from nprim_sim_workers.backends.simulator import lack_of
from nprim_sim_workers.jobs.benchmark import Result
from nprim_sim_workers.jobs.identity import with_code
from nprim_sim_workers.jobs.sitl_settings import INJECTIONS, OUTSIDE_POSE_INJECTIONS, Sitl
from nprim_sim_workers.jobs.trial import EpisodeSpec, Trial
from nprim_sim_workers.sitl.flight import fly_sitl
from nprim_sim_workers.sitl.mission import require_flyable
from nprim_sim_workers.sitl.operator_script import read_script
from nprim_sim_workers.sitl.px4 import find_px4
from nprim_sim_workers.sitl.setup import px4_parameters
from nprim_sim_workers.sitl.stand_in import STOCK_PARAMETERS

SITL_CAMPAIGN = parse(
    Campaign,
    {
        "planners": ["neural-primitive"],
        "episodes": 1,
        "sensor": {"kind": LIDAR_KIND},
        "vehicle": {"controller": Aircraft().control, "navigation": {"delay_s": PLANNING_DELAY_S}},
    },
)
# What the flight program decides for itself.
_FIXED: dict[str, Any] = {
    "guard": True,
    "input_noise": True,
    "simulation": {"perfect_tracking"},
    "expert": True,
    "baselines": True,
    "delays_s": True,
    "sensor": set(Campaign().sensor.model_dump()) - {"mount_position_m", "mount_tilt_deg"},
    "vehicle": {
        "gains": True,
        "navigation": True,
        "link": {"jitter_s"},
        "conditions": {"estimator", "drift_mps", "range_noise_m", "position_noise_m", "velocity_noise_mps"},
    },
}
_TRIES = 2  # for a flight that never left the ground, or lost its PX4


def sitl(
    campaign: Campaign,
    px4_path: Path | None,
    autopilot: Mapping[str, Any],
    faults: Sequence[str],
    out: Path,
    metrics: Metrics,
    quiet: bool = False,
) -> list[Summary]:
    """Fly the campaign's missing SITL flights one by one, store them in `out`, and publish the report.

    `autopilot` holds fields of `Sitl`: its sensors and its parameters, and any mission and acts.
    """
    px4 = px4_path and find_px4(px4_path)
    trials, files = _trials(campaign, px4, autopilot, faults)
    if not px4:
        print("The autopilot is a stand-in, not PX4. For the real one, add --px4 PATH.")
    with claim_folder(out), open_results(out, create=True) as store:
        store.admit(trials, files, lambda trial: set(campaign.seeds) <= set(store.finished_seeds(trial, False)))
        store.export()
        (out / "logs").mkdir(exist_ok=True)
        finished = [(trial, set(store.finished_seeds(trial, with_trace=False))) for trial in trials]
        missing = [
            EpisodeSpec(trial, seed) for seed in campaign.seeds for trial, seeds in finished if seed not in seeds
        ]
        metrics.bench_missing.set(len(missing))
        metrics.workers.set(1)
        count_stored(metrics, store)
        for episode in missing:
            result = _fly(episode, files, px4, out / "logs", campaign.traces)
            store.add([(episode, result)])
            count_flight(metrics, episode.trial, result)
            store.export()
            print(_line(episode, result), flush=True)
        return publish(store, quiet)


def _trials(
    campaign: Campaign, px4: Path | None, autopilot: Mapping[str, Any], faults: Sequence[str]
) -> tuple[list[Trial], dict[str, bytes]]:
    if changes := differences(SITL_CAMPAIGN.model_dump(include=_FIXED), campaign.model_dump(include=_FIXED)):
        raise InputError(f"the flight program sets {changes[0].split()[0]} itself; remove it from the settings")
    if campaign.simulation.name not in ("native", "gazebo"):
        raise InputError(f"SITL flies in the native simulator or in Gazebo, and not in {campaign.simulation.name}")
    if lack := lack_of(campaign.simulation):
        raise InputError(lack)
    if campaign.vehicle.controller == "se3":
        raise unknown_name("control", "se3", get_args(Control))
    if unknown := [fault for fault in faults if fault not in (*INJECTIONS, "all")] or ([] if faults else [""]):
        raise unknown_name("fault", unknown[0], (*INJECTIONS, "all"))
    if len(campaign.planners) > 1:
        raise InputError("SITL flies one policy or planner; name only one in planners")
    asked = parse(Sitl, autopilot)
    read_script(asked.acts)
    if (asked.gps != "rtk" or asked.compass_error_deg) and not (px4 and asked.pose == "gps"):
        raise InputError("the GPS and the compass feed PX4's estimator, so they need --px4 PATH and --pose gps")
    if asked.parameters and (problems := _refusals(asked, campaign)):
        raise InputError(f"`nprim fly` would not arm with these PX4 parameters: {'; '.join(problems)}")
    resolved = resolve([Variant(campaign.model_copy(update={"guarded": campaign.planners}))], Folders())
    if not (resolved.trials[0].policy_sha256 or resolved.trials[0].code_sha256):
        raise InputError(f"{campaign.planners[0]} cannot fly an aircraft; only a policy or a module:Class can")
    if any(trial.scenario.hover_s for trial in resolved.trials):
        raise InputError("the flight program hands over to PX4 at the last goal, so SITL cannot fly hover_s")
    px4_sha256, trials = px4 and hashlib.sha256(px4.read_bytes()).hexdigest(), []
    for trial in resolved.trials:
        if trial.policy_sha256:  # a user's class is checked by the flight program, whose process may hang or crash
            policy = Policy(resolved.files[trial.policy_sha256], trial.planner)
            OnboardPolicy(policy, trial.planner).sensor_from(trial.sensor)
        is_drawn = trial.scenario.generator or trial.scenario.route  # the start then differs with the seed
        for seed in campaign.seeds if is_drawn else campaign.seeds[:1]:
            require_flyable(trial.model_copy(update={"sitl": asked}), seed, resolved.files)
        for fault in dict.fromkeys(INJECTIONS[1:] if "all" in faults else faults):
            source = "outside" if fault in OUTSIDE_POSE_INJECTIONS else asked.pose
            setup = asked.model_copy(update={"px4_sha256": px4_sha256, "pose": source, "fault": fault})
            trials.append(with_code(trial.model_copy(update={"sitl": setup})))
    return trials, resolved.files


def _refusals(sitl: Sitl, campaign: Campaign) -> list[str]:
    """What the pre-flight check would say of the user's parameters, with stock values for those that they lack."""
    parameters = STOCK_PARAMETERS | px4_parameters(sitl, campaign.vehicle)
    return [*harmful_parameters(parameters, max(campaign.speeds_mps))]


def _fly(episode: EpisodeSpec, files: dict[str, bytes], px4: Path | None, folder: Path, trace: bool) -> Result:
    """Fly one episode, and try again if the simulation fails."""
    for _ in range(_TRIES):
        try:
            return fly_sitl(episode, files, px4, folder, trace)
        except InputError:  # the flight program refuses the planner
            raise
        except NprimError as error:
            cause = str(error)
    return Result.lost(cause)


def _line(episode: EpisodeSpec, result: Result) -> str:
    """Describe a finished flight in one line for the terminal."""
    assert episode.trial.sitl is not None
    row, fault = result.measures, episode.trial.sitl.fault
    parts = [
        f"seed {episode.seed}",
        None if fault == "none" else fault,
        row["outcome"],
        row.get("ended"),
        row["detail"],
    ]
    if row.get("reaction_s") is not None:
        parts.append(f"braking after {row['reaction_s']:.2f} s, stopped in {row['stop_m']:.1f} m")
    return "; ".join(filter(None, parts))
