"""One SITL flight: write a mission, start `nprim fly` on it, simulate the aircraft, and inject any fault."""

import math
import signal
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil
import tomli_w

from nprim_flight.core.airframe import POSITION_XYZ, speed_of
from nprim_flight.drivers.px4.messages import Mode
from nprim_models.core.plugins import unpack_plugin
from nprim_models.errors import InputError, NprimError
from nprim_sim_workers.core.processes import child, last_lines
from nprim_sim_workers.core.seeds import generator
from nprim_sim_workers.core.time_step import STEP_S
from nprim_sim_workers.env.judge import timeout_s
from nprim_sim_workers.jobs.benchmark import Result
from nprim_sim_workers.jobs.trial import EpisodeSpec, Trial
from nprim_sim_workers.sitl import injection
from nprim_sim_workers.sitl.failing_planner import write_failing_planner
from nprim_sim_workers.sitl.failing_policy import write_failing_policy
from nprim_sim_workers.sitl.mission import course_for, mission_for
from nprim_sim_workers.sitl.movers_clock import WAIT_S, is_navigating
from nprim_sim_workers.sitl.operator_script import ScriptedOperator, read_script
from nprim_sim_workers.sitl.rig import Autopilot, Rig, start_rig
from nprim_sim_workers.sitl.scoring import Observed, score
from nprim_sim_workers.worlds.scenario import Course

_ENDINGS = ".mcap", ".txt", ".px4.txt", ".odometry.txt"  # of the log, and of what each process printed
_START_S = 300.0  # for the program to arm, which includes compiling on a first run
_TAKE_OFF_S = 30.0  # allowed for the take-off, besides the course's own time limit
_OPERATOR_S = 10.0  # for which the program waits for a scripted operator, beyond the script's longest delay
_WIND_DOWN_S = 40.0  # for the aircraft to hold or land once the program has ended or been interrupted
_AT_REST_S = 1.5  # of hovering, after which the flight is over
_STILL_MPS = 0.3  # below this, the aircraft is hovering
_CHECK_STEPS = 20  # between checks of whether the flight is over: 10 Hz
_USAGE_STEPS = 400  # between samples of the program's CPU time and memory: 2 s


def fly_sitl(episode: EpisodeSpec, files: Mapping[str, bytes], px4: Path | None, folder: Path, trace: bool) -> Result:
    """Fly one episode with the flight program, and score it.

    Args:
        episode: The trial and the seed.
        files: The trial's policy or packed code, and its world's files, by SHA-256.
        px4: A PX4 SITL build, or None for the stand-in.
        folder: Where the flight's log goes, with what the program and PX4 printed.
        trace: Whether the result includes the flown path as HDF5.

    Raises:
        InputError: The flight program refuses a user's planner.
        NprimError: The aircraft did not take off for another reason.
    """
    trial, course = episode.trial, course_for(episode.trial, episode.seed, files)
    assert trial.sitl is not None
    log, printed, console, reported = (folder / f"{episode.id}{ending}" for ending in _ENDINGS)
    for leftover in (log, printed, console, reported):  # from a try that gave no row
        leftover.unlink(missing_ok=True)
    rng = generator(trial.worlds, "conditions", episode.seed)
    with (
        tempfile.TemporaryDirectory(prefix="nprim-sitl-") as temporary,
        start_rig(course, trial, px4, rng, console) as (rig, autopilot),
        ExitStack() as stack,
    ):
        mission_file = Path(temporary, "mission.toml")
        mission, observed = mission_for(trial, course, rig.lidar_network), Observed()
        if rig.odometry:
            mission["aircraft"]["odometry"] = rig.odometry.table
            odometry = rig.odometry.process(mission["aircraft"], Path(temporary), reported)
            observed.others.append(stack.enter_context(odometry))
        mission_file.write_text(tomli_w.dumps(mission), encoding="utf-8")
        name, working_folder = _install_planner(trial, course, files, Path(temporary))
        command = [sys.executable, "-P", "-m", "nprim_flight", "fly", str(mission_file), "--connect", rig.url, "--arm"]
        if script := read_script(trial.sitl.acts):
            command += ["--wait", str(max(step.after_s for step in script) + _OPERATOR_S)]
        with child([*command, "--policy", name, "--log", str(log.resolve())], printed, cwd=working_folder) as process:
            _simulate(rig, autopilot, psutil.Process(process.pid), printed, trial, course, observed)
    if not rig.wire.setpoints_s:
        cause = last_lines(printed)
        if trial.code_sha256 and name in cause:
            raise InputError(cause.removeprefix("nprim: "))
        raise NprimError(f"the flight program did not take off: {cause}")
    return score(episode, course, rig, observed, log, trace)


def _install_planner(trial: Trial, course: Course, files: Mapping[str, bytes], folder: Path) -> tuple[str, Path | None]:
    """Write the planner's files, with any fault of its own. Returns its name, and the folder to run the program in."""
    assert trial.sitl is not None
    fault, is_failing = trial.sitl.fault, trial.sitl.fault.startswith("policy-")
    content = files[trial.code_sha256 or trial.policy_sha256 or ""]
    if trial.code_sha256:
        (code_folder := folder / "code").mkdir()
        unpack_plugin(content, code_folder)
        return write_failing_planner(trial.planner, fault, code_folder) if is_failing else trial.planner, code_folder
    (file := folder / "policy.pt").write_bytes(content)
    if is_failing:
        write_failing_policy(content, fault, course.straight_m(course.start), file)
    return str(file), None


def _simulate(
    rig: Rig,
    autopilot: Autopilot,
    program: psutil.Process,
    printed: Path,
    trial: Trial,
    course: Course,
    observed: Observed,
) -> None:
    """Simulate until the program has ended and the aircraft is at rest. A program that overruns is interrupted."""
    assert trial.sitl is not None
    fault = trial.sitl.fault
    operator = ScriptedOperator(script := read_script(trial.sitl.acts), rig.wire.send_to_program)
    observed.acts = operator.accepted
    allowed_s = _TAKE_OFF_S + course.start[2] - rig.body.state[2] + timeout_s(course, trial.speed_mps)
    allowed_s += sum(step.after_s + timeout_s(course, trial.speed_mps) for step in script)
    injecting: Iterator[float] = iter(())
    resume_s = ended_s = armed_s = math.inf
    moved_s, is_overdue = 0.0, False
    for now_s in rig.run(autopilot):
        position, speed_mps = rig.body.state[POSITION_XYZ], speed_of(rig.body.state)
        is_due = (
            speed_mps > injection.AT_SPEED_SHARE * trial.speed_mps
            and math.dist(position, course.start) > injection.AFTER_M
        )
        if is_due and fault != "none" and observed.injected_s is None:
            observed.injected_s, resume_s, injecting = now_s, now_s, injection.inject(fault, rig, program, now_s)
        if now_s >= resume_s:
            resume_s = next(injecting, math.inf)
        if course.world.movers and rig.movers_start_step is None and rig.wire.is_armed and is_navigating(printed):
            rig.start_movers_in(WAIT_S)
        if len(rig.states) % _CHECK_STEPS:
            continue
        if script and rig.wire.is_armed and is_navigating(printed):
            operator.start(now_s)
        operator.step(now_s, rig.wire.for_operator)
        rig.wire.for_operator.clear()
        moved_s = now_s if speed_mps > _STILL_MPS or resume_s < math.inf else moved_s
        armed_s = min(armed_s, now_s) if rig.wire.is_armed else armed_s
        if len(rig.states) % _USAGE_STEPS == 0 and speed_mps > trial.speed_mps / 2 and observed.injected_s is None:
            with suppress(psutil.Error):
                observed.note_usage(now_s, program)
        if program.status() == psutil.STATUS_ZOMBIE:
            ended_s = min(ended_s, now_s)
            is_hovering = now_s - moved_s > _AT_REST_S and not rig.body.is_on_ground
            is_over = is_hovering and rig.wire.mode not in (Mode.OFFBOARD, Mode.LAND)
            if not rig.wire.is_armed or is_over or now_s - ended_s > _WIND_DOWN_S:
                break
        elif not is_overdue and now_s - armed_s > allowed_s:
            program.send_signal(signal.SIGINT)
            is_overdue = True
        elif now_s - armed_s > allowed_s + _WIND_DOWN_S or (
            armed_s == math.inf and len(rig.states) * STEP_S > _START_S
        ):
            break
