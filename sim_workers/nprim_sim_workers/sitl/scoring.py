"""A SITL flight's row: the one judge's verdict, and what the log and the wire say of the flight program."""

import math
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from nprim_flight.core.airframe import POSITION, POSITION_XYZ, VELOCITY, VELOCITY_XYZ
from nprim_flight.drivers.px4.messages import mode_name
from nprim_flight.log.reader import FlightLog
from nprim_flight.log.topics import CONTROL, STATUS, UPDATE
from nprim_flight.onboard.acts import Act, Verb
from nprim_flight.onboard.faults import Fault
from nprim_models.core.geometry import Array
from nprim_sim_workers.core.time_step import STEP_S
from nprim_sim_workers.env.contact import Contact
from nprim_sim_workers.env.judge import Judge, Outcome
from nprim_sim_workers.env.track_history import held_at
from nprim_sim_workers.jobs.benchmark import Result, encode_trace, outline_of
from nprim_sim_workers.jobs.trial import EpisodeSpec
from nprim_sim_workers.sitl.legs import Legs, legs_of
from nprim_sim_workers.sitl.logged_tracks import logged_tracks
from nprim_sim_workers.sitl.rig import Rig
from nprim_sim_workers.worlds.scenario import Course
from nprim_sim_workers.worlds.world import World

_STOPPED_MPS = 0.3  # below this level speed, the stop after a fault is over
_MAX_LAG_S = 0.05  # of the simulator; the flight program drops lidar packets that late, and soon brakes
_LIGHTER = "free a core, or in Gazebo add --fast-lidar"
_LANDING_MPS = 1.5  # the fastest at which meeting the ground is a landing
_JUDGE_STEPS = 50  # between the judge's calls, as in the benchmark
_OUTCOMES = {Fault.PLANNER.value: Outcome.PLANNER_ERROR, Fault.STUCK.value: Outcome.STUCK}


@dataclass
class Observed:
    """What the simulator saw of the flight program from outside: when a fault was injected, and its CPU and memory."""

    injected_s: float | None = None
    usage: list[tuple[float, float, float]] = field(default_factory=list)  # a time, CPU seconds so far, and bytes
    acts: list[Act] = field(default_factory=list)  # of a scripted operator, that the program accepted
    others: list[psutil.Process] = field(default_factory=list)  # that run on the aircraft too: the odometry
    _family: list[psutil.Process] = field(default_factory=list)

    def note_usage(self, now_s: float, program: psutil.Process) -> None:
        self._family = self._family or [program, *program.children(), *self.others]
        cpu_s = sum(sum(process.cpu_times()[:2]) for process in self._family)
        self.usage.append((now_s, cpu_s, sum(process.memory_info().rss for process in self._family)))


def score(episode: EpisodeSpec, course: Course, rig: Rig, observed: Observed, log: Path, trace: bool) -> Result:
    """The course is judged from the top of the take-off. A collision at any time, landing included, overrules that.

    Movers count for as long as the program sends setpoints. It cannot avoid them once PX4 holds or lands the aircraft.
    """
    trial, states = episode.trial, np.array(rig.states)
    records: dict[str, list[Any]] = {STATUS: [], CONTROL: [], UPDATE: []}
    for topic, content in FlightLog(log).read(*records):
        records[topic].append(content)
    navigating = [control for control in records[CONTROL] if control["phase"] == "navigating"]
    first_fault = next((status for status in records[STATUS] if status["fault"]), None)
    first = round((records[UPDATE][0]["time_s"] - rig.began_s) / STEP_S) if records[UPDATE] else len(states) - 1
    if rig.movers_start_step is not None:  # the trace and the movers share a clock
        first = min(rig.movers_start_step, len(states) - 1)
    last_s = (rig.wire.setpoints_s[-1] - rig.began_s) - first * STEP_S

    judge, flown, verdict = Judge(course, trial.vehicle.airframe.radius_m, trial.speed_mps), states[first:], None
    for last in range(1, len(flown) + _JUDGE_STEPS, _JUDGE_STEPS):
        verdict = verdict or judge.update(flown[:last])
        if observed.acts and verdict == Outcome.STUCK:  # it stood still because it was told to
            verdict = None
    radius_m = trial.vehicle.airframe.radius_m
    sunk_m = Legs(radius_m).rest_m - legs_of(trial.vehicle, trial.simulation, course.world).rest_m
    min_m, contact = _first_contact(course.world, states, first, last_s, radius_m, sunk_m)
    if judge.contact and sunk_m > 0 and not contact:  # it was only landing, on legs that are shorter than its radius
        verdict = judge.contact = None
    ended_early = first_fault or observed.injected_s
    ending = next((act for act in observed.acts if act.verb in (Verb.RETURN, Verb.LAND)), None)
    if verdict is None or (ended_early and verdict == Outcome.STUCK) or (ending and verdict == Outcome.TIMEOUT):
        verdict = _OUTCOMES.get(first_fault["fault"], Outcome.ABORTED) if first_fault else Outcome.ABORTED
    contact = judge.contact or contact
    verdict = Outcome.COLLISION if contact else verdict

    judged_s = rig.began_s + (first + judge.last_step) * STEP_S
    notices = [update["notice"] for update in records[UPDATE] if update["time_s"] <= judged_s]
    held_back_by = notices[-1] if notices and verdict in (Outcome.STUCK, Outcome.TIMEOUT) else ""
    plans_s = [update["plan_s"] for update in records[UPDATE] if update["commit"]]
    errors_m = np.array([control["tracking_error_m"] for control in navigating] or [math.nan])
    measures: dict[str, Any] = asdict(judge.score(flown)) | {
        "outcome": verdict.value,
        "detail": first_fault["detail"] if first_fault else held_back_by,
        "tracking_rms_m": math.sqrt((errors_m**2).mean()),
        "plan_ms_p50": 1e3 * np.median(plans_s) if plans_s else None,
        "plan_ms_p99": 1e3 * np.percentile(plans_s, 99) if plans_s else None,
        "slowest_cycle_ms": 1e3 * max((update["cycle_cpu_s"] for update in records[UPDATE]), default=0.0),
        "replans": sum(len(update["plans"]) for update in records[UPDATE]),
        "guard_interventions": records[UPDATE][-1]["interventions"] if records[UPDATE] else 0,
        "tracking_max_m": errors_m.max(),
        "ended": mode_name(rig.wire.mode).lower() if rig.wire.is_armed else "landed",
        "log": f"{log.parent.name}/{log.name}",
        "simulator_lag_ms": 1e3 * rig.lag_s,
    }
    if contact:
        measures |= contact.columns | {"min_clearance_m": min(min_m, measures["min_clearance_m"])}
    if trial.sitl and trial.sitl.acts:
        measures["accepted_acts"] = ",".join(map(str, observed.acts))
        measures["from_take_off_m"] = math.dist(states[0, :2], states[-1, :2])
    if ending and verdict == Outcome.ABORTED and not first_fault:
        measures["detail"] = f"the operator chose to {ending}"
    if verdict != Outcome.SUCCESS and observed.injected_s is None and rig.lag_s > _MAX_LAG_S:
        late = f"the simulator fell {rig.lag_s:.2f} s behind real time, and the outcome was {verdict.value}"
        measures |= {"outcome": Outcome.INFRASTRUCTURE_ERROR.value, "detail": f"{late}; {_LIGHTER}"}
    measures |= _load(rig, observed) | _reaction(episode, rig, states, observed, first_fault)
    if trial.sitl and trial.sitl.fault != "none" and math.isnan(measures["struck_at_mps"]) and not first_fault:
        measures["detail"] = "the fault never struck: the aircraft was not at speed far enough from the start"
    measures = {
        name: None if isinstance(value, float) and math.isnan(value) else value for name, value in measures.items()
    }
    shown = flown[: judge.last_step + 1] if verdict == Outcome.SUCCESS else flown
    drawn = flown[: judge.last_step + 1] if judge.contact else shown  # the aircraft flies on through what it hits
    tracks = logged_tracks(log, flown[0, POSITION_XYZ])
    encoded = encode_trace(episode, course, shown, None, tracks) if trace else None
    return Result(measures, outline_of(drawn), plans_s, encoded, held_at(tracks, (len(drawn) - 1) * STEP_S))


def _first_contact(
    world: World, states: Array, first: int, last_s: float, radius_m: float, sunk_m: float = 0.0
) -> tuple[float, Contact | None]:
    """Return the least clearance of the whole flight, and its first collision.

    `first` is the state at which the movers' clock starts, and `last_s` the last time on it at which they count.
    `sunk_m` is by how much the aircraft stands lower than one whose sphere is clear of the ground.
    """
    positions = np.ascontiguousarray(states[:, POSITION_XYZ])
    times_s = (np.arange(len(states)) - first).clip(0) * STEP_S
    parts = np.array_split(np.arange(len(states)), len(states) // _JUDGE_STEPS + 1)
    still_m = np.concatenate([world.clearance_m(positions[part]) for part in parts])
    if sunk_m > 0:  # on its own legs, it has the ground within its sphere as it lifts off and lands
        is_slow = (still_m < radius_m) & (np.linalg.norm(states[:, VELOCITY_XYZ], axis=1) < _LANDING_MPS)
        for part in (part[is_slow[part]] for part in parts if is_slow[part].any()):
            still_m[part] = world.clearance_m(np.add(positions[part], (0.0, 0.0, sunk_m)))
    moving_m = np.concatenate([world.movers.clearance_m(positions[part], times_s[part]) for part in parts])
    clearances_m = np.minimum(still_m, np.where(times_s <= last_s, moving_m, np.inf))
    if (min_m := float(clearances_m.min())) >= radius_m:
        return min_m, None
    step = int((clearances_m < radius_m).argmax())
    return min_m, Contact.at(world, positions[step], states[step, VELOCITY_XYZ], times_s[step])


def _load(rig: Rig, observed: Observed) -> dict[str, float]:
    gaps_s = np.diff(rig.wire.setpoints_s) if len(rig.wire.setpoints_s) > 1 else np.array([math.nan])
    times_s, cpu_s, sizes = np.array(observed.usage if len(observed.usage) > 1 else [[math.nan] * 3] * 2).T
    return {
        "setpoint_hz": 1 / gaps_s.mean(),
        "setpoint_gap_ms_p99": 1e3 * np.percentile(gaps_s, 99),
        "cpu_cores": (cpu_s[-1] - cpu_s[0]) / (times_s[-1] - times_s[0]),
        "memory_mb": sizes.max() / 1e6,
    }


def _reaction(episode: EpisodeSpec, rig: Rig, states: Array, observed: Observed, first_fault: Any) -> dict[str, float]:
    """Measure the reaction from the injection on. A policy's fault cannot be seen, so it counts from its detection."""
    assert episode.trial.sitl is not None
    detected_s = first_fault["time_s"] if first_fault else math.nan
    injected_s = detected_s if episode.trial.sitl.fault.startswith("policy-") else observed.injected_s
    if injected_s is None or math.isnan(injected_s):
        return dict.fromkeys(("struck_at_mps", "detected_s", "reaction_s", "stop_m"), math.nan)
    is_heard = first_fault and first_fault["braking_s"] and episode.trial.sitl.fault != "link-lost"
    braking_s = min(
        first_fault["braking_s"] if first_fault and is_heard else math.inf, rig.wire.left_offboard_s(injected_s)
    )
    after = states[round((injected_s - rig.began_s) / STEP_S) :]
    is_stopped = np.hypot(after[:, VELOCITY], after[:, VELOCITY + 1]) < _STOPPED_MPS
    path = after[: is_stopped.argmax() if is_stopped.any() else None, POSITION : POSITION + 2]
    return {
        "struck_at_mps": math.hypot(*after[0, VELOCITY_XYZ]),
        "detected_s": detected_s - injected_s,
        "reaction_s": braking_s - injected_s if braking_s < math.inf else math.nan,
        "stop_m": np.linalg.norm(np.diff(path, axis=0), axis=1).sum(),
    }
