"""`nprim replay DIR FLIGHT`: one row of a benchmark flown again, explained, animated and logged."""

import csv
import sys
import tempfile
from collections.abc import Mapping
from itertools import islice
from pathlib import Path

from nprim_flight.core.airframe import POSITION_XYZ
from nprim_flight.onboard.planners import OnboardPolicy, load_planner
from nprim_models.core import overrides
from nprim_models.core.files import write_whole, written_whole
from nprim_models.core.plugins import unpack_plugin
from nprim_models.errors import InputError
from nprim_models.policies.policy import Policy
from nprim_models.policies.torchscript import one_thread
from nprim_orchestrator.commands.replay import replay_log
from nprim_orchestrator.reporting.summary import summarise
from nprim_orchestrator.stores.comparability import code_changes
from nprim_orchestrator.stores.results import TABLE, open_results
from nprim_sim_workers.env.recording import Recording
from nprim_sim_workers.jobs.benchmark import OUTLINE_STEPS, Benchmarker
from nprim_sim_workers.jobs.identity import with_code
from nprim_sim_workers.jobs.trial import EpisodeSpec, Trial
from nprim_sim_workers.sitl.logged_tracks import logged_tracks
from nprim_sim_workers.worlds.sites import decode_site


def refly(folder: Path, flight: str) -> None:
    """Fly a row again and explain its ending, or replay a SITL row's log. `flight` is an episode_id or a row number."""
    with open_results(folder, create=False) as store:
        trial, row = store.find(_id_of(folder, flight))
        files, outline = store.files(trial), store.outline(trial, row["seed"])
    line, course = summarise(trial, [row]), trial.course(row["seed"], files)
    out = folder / "replays" / row["episode_id"]
    print(f"{line.name} on {', '.join(line.setting.values())}, seed {row['seed']}.", flush=True)
    if changes := code_changes(trial, with_code(trial)):
        print(f"This replay runs today's code on the row's settings and weights, and may differ: {changes[0]}.")
    out.parent.mkdir(exist_ok=True)
    radius_m, recording = trial.vehicle.airframe.radius_m, Recording()
    if trial.sitl:
        if not row.get("log"):
            raise InputError(f"this flight left no log to replay: {row['detail']}")
        print("A flight in real time cannot be flown the same again, so its log is replayed.")
        _replay_sitl(folder / row["log"], trial, files)
        positions, ended, log = outline.repeat(OUTLINE_STEPS, axis=0), row["outcome"], folder / row["log"]
        tracks = logged_tracks(log, outline[0])
    else:
        runner = Benchmarker([trial], files)
        if lack := runner.lack():
            raise InputError(lack)
        runner.load()
        with one_thread():
            again = runner.fly(EpisodeSpec(trial, row["seed"]), recording).measures
        if (again["outcome"], again["time_s"]) != (row["outcome"], row["time_s"]):
            ended = row["outcome"] + ("" if row["time_s"] is None else f" after {row['time_s']:.2f} s")
            cause = "the code" if changes else "the machine, a library or a ROS node"
            print(f"This is not the flight of the row ({ended}): {cause} differs. What follows is of the new flight.")
        site = decode_site(files[trial.scenario.site_sha256]) if trial.scenario.site_sha256 else None
        print(ending := "\n".join(recording.explain(course, radius_m, site)), flush=True)
        with written_whole(log := out.with_suffix(".mcap")) as file:
            recording.write_mcap(file, ending)
        positions, ended = recording.flight.states[:, POSITION_XYZ], again["outcome"]
        tracks = recording.flight.tracks
    from nprim_orchestrator.reporting.animation import animate  # so that the verdict need not wait for Matplotlib

    write_whole(
        out.with_suffix(".gif"), animate(course, positions, recording, tracks, radius_m, f"{line.name}: {ended}")
    )
    print(f"Animation: {out.with_suffix('.gif')}\nLog: {log}")


def _replay_sitl(log: Path, trial: Trial, files: Mapping[str, bytes]) -> None:
    """With the policy or the code that the results folder has kept."""
    if trial.policy_sha256:
        policy = OnboardPolicy(Policy(files[trial.policy_sha256], trial.planner), trial.planner)
        with one_thread():
            return replay_log(log, None, policy)
    with tempfile.TemporaryDirectory(prefix="nprim-planner-") as folder:
        unpack_plugin(files[trial.code_sha256 or ""], Path(folder))
        # First on the path, since the user's module may have changed since, and still be found by its name.
        with overrides.attribute(sys, "path", [folder, *sys.path]):
            replay_log(log, None, load_planner(trial.planner, Path(folder)))


def _id_of(folder: Path, flight: str) -> str:
    """A number counts the rows of the table, from 1."""
    if not flight.replace(",", "").isdecimal():
        return flight
    with (folder / TABLE).open(encoding="utf-8-sig", newline="") as file:
        number = int(flight.replace(",", ""))
        row = next(islice(csv.DictReader(file), number - 1, None), None) if 0 < number < 2**62 else None
    if not (row and row.get("episode_id")):
        raise InputError(f"{folder / TABLE} has no flight {flight}; they count from 1")
    return row["episode_id"]
