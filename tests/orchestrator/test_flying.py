"""`nprim fly` itself, over sockets. These run in real time, so they ask for safe endings and never for speed."""

import os
import pty
import shutil
import signal
import subprocess
import urllib.request
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

import h5py
import numpy as np
import pytest
import tomli_w

import unruly_planners
from bench_top import LIDAR
from command_line import BIN, fetch, free_port, nprim, processes_in, rows, total, wait_until
from nprim_flight.drivers.px4.messages import SET_INTERVAL, Mode, set_armed
from nprim_flight.drivers.px4.messages import command as mavlink_command
from nprim_flight.log.reader import FlightLog
from nprim_flight.log.topics import UPDATE
from nprim_models.scan import Sensor
from nprim_sim_workers.core.time_step import STEP_S
from nprim_sim_workers.jobs.sitl_settings import Sitl
from nprim_sim_workers.sitl.rig import Rig
from nprim_sim_workers.sitl.setup import px4_parameters
from nprim_sim_workers.sitl.stand_in import StandIn, StandInOnWire
from nprim_sim_workers.vehicle.vehicle import Vehicle
from rigs import VEHICLE, course, trials_of

pytestmark = pytest.mark.alone
SHORT = "start = [-30, 0, 2]\ngoal = [-4, 0, 2]\n"
LEAVING = "movers = [{ radius_m = 0.25, height_m = 3, path = [[0, -30, 4, 0], [10, -30, 19, 0]] }]\n"
OPEN_FIELD = "start = [0, 0, 2]\ngoal = [40, 0, 2]\nforest = { cylinders = 0, rings = 0 }\n"
AUTOPILOTS = ["", pytest.param(f"--px4 {os.environ.get('NPRIM_PX4')}", marks=pytest.mark.px4)]
QUESTIONS = (SET_INTERVAL, 512, 520, 401)  # commands that only ask for telemetry


class Field:
    """An aircraft on the ground, and a terminal in which to run commands on it."""

    def __init__(self, folder, parameters=None):
        self.folder = folder
        own = {"vehicle": VEHICLE, "sensor": Sensor(kind="mid360", mount_tilt_deg=-20), "sitl": Sitl()}
        trial = trials_of(planners=["straight"])[0].model_copy(update=own)
        self.rig = Rig(course((9.0, 0.0, 3.0)), trial, np.random.default_rng(0))
        self.autopilot = StandIn(
            VEHICLE.airframe, px4_parameters(Sitl(), VEHICLE) if parameters is None else parameters, None
        )
        self.heard, take = [], self.autopilot.take
        self.autopilot.take = lambda message: (self.heard.append(message), take(message))
        self._steps = self.rig.run(StandInOnWire(self.autopilot))
        goal = {"latitude_deg": 47.397742, "longitude_deg": 8.545714, "up_m": 2}  # 9 m east
        aircraft = {"radius_m": 0.15, "thrust_to_weight": 3, "lidar": LIDAR | self.rig.lidar_network}
        (folder / "mission.toml").write_text(tomli_w.dumps({"goals": [goal], "aircraft": aircraft}), encoding="utf-8")

    @property
    def orders(self):
        """All that was sent to it that is more than a question."""
        commands = [m for m in self.heard if m.name == "COMMAND_LONG" and m.fields["command"] not in QUESTIONS]
        return commands + [m for m in self.heard if m.name.startswith("SET_") or m.name == "PARAM_SET"]

    @property
    def printed(self):
        return (self.folder / "printed").read_text(encoding="utf-8")

    def turn_until(self, condition):
        for step in range(round(400 / STEP_S)):
            next(self._steps)
            if step % 20 == 0 and condition():
                return
        pytest.fail(self.printed)

    @contextmanager
    def start(self, verb, *options, stdin=subprocess.DEVNULL):
        command = [BIN / "nprim", verb, "mission.toml", "--connect", self.rig.url, *options]
        with (self.folder / "printed").open("w") as printed:
            process = subprocess.Popen(
                command, cwd=self.folder, stdin=stdin, stdout=printed, stderr=printed, start_new_session=True
            )
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)

    def run(self, *arguments):
        with self.start(*arguments) as process:
            self.turn_until(lambda: process.poll() is not None)
        return process.returncode


@pytest.mark.parametrize("autopilot", AUTOPILOTS)
def test_a_sitl_flight_lands_is_judged_and_replays_exactly(tmp_path, autopilot):
    (tmp_path / "short.toml").write_text(SHORT + LEAVING, encoding="utf-8")
    (tmp_path / "tuning.toml").write_text('worlds = "tuning"', encoding="utf-8")
    arguments = f"sitl --scenario short.toml --config tuning.toml --out run --traces {autopilot}"
    assert ("stand-in, not PX4" in nprim(arguments, tmp_path)) == (not autopilot)
    (row,) = rows(tmp_path / "run")
    assert (row["outcome"], row["ended"], row["detail"]) == ("success", "landed", "")
    assert row["sim"] == ("sitl-px4" if autopilot else "sitl-stand-in") and (tmp_path / "run" / row["trace"]).exists()
    assert float(row["mover_clearance_m"]) == pytest.approx(3.75, abs=0.3)  # at the start: it waited for the take-off
    with h5py.File(tmp_path / "run" / row["trace"]) as trace:  # the lidar saw it where the trace's clock puts it
        times_s, _, x, y = trace["tracks"][:, :4].T
    assert np.median(np.hypot(x + 30, y - 4 - 1.5 * times_s)) < 0.5
    assert processes_in(tmp_path) == []
    replayed = nprim(f"replay run/{row['log']}", tmp_path)
    assert "is the policy that flew" in replayed and f"0 of {row['replans']} plans" in replayed
    nprim(arguments, tmp_path)
    assert rows(tmp_path / "run") == [row]


@pytest.mark.slow
def test_a_users_planner_is_refused_or_flies_guarded_and_replays(tmp_path):
    shutil.copy(unruly_planners.__file__, tmp_path)
    (tmp_path / "short.toml").write_text(SHORT.replace("-4", "-16"), encoding="utf-8")
    (tmp_path / "tuning.toml").write_text('worlds = "tuning"', encoding="utf-8")
    arguments, name = "sitl --scenario short.toml --config tuning.toml --out run --policy", "unruly_planners:Endless"
    with pytest.raises(AssertionError, match="unruly_planners:Raises fails its self-test"):
        nprim(f"{arguments} unruly_planners:Raises", tmp_path)
    nprim(f"{arguments} {name}", tmp_path)
    (row,) = rows(tmp_path / "run")
    assert (row["outcome"], row["ended"], row["guard"]) == ("success", "landed", "full")
    assert f"{name} is the planner that flew" in nprim(f"replay run/{row['log']}", tmp_path)
    (tmp_path / "unruly_planners.py").unlink()
    assert "Only the navigator is replayed" in nprim(f"replay run/{row['log']}", tmp_path)
    replayed = nprim("replay run 1", tmp_path)
    assert f"{name} is the planner that flew" in replayed and "\n0 of " in replayed


@pytest.mark.parametrize("autopilot", AUTOPILOTS)
def test_injected_faults_strike_at_speed_and_end_as_the_manual_says(tmp_path, autopilot):
    endings = {
        "planner-hang": ("planner_error", "hold", "planner has been silent"),
        "lidar-silent": ("aborted", "hold", "scans have stopped"),
        "battery-low": ("aborted", "landed", "battery"),
        "sticks": ("aborted", "position", "chose Position"),
        "program-kill": ("aborted", "hold", ""),
    }
    (tmp_path / "open.toml").write_text(OPEN_FIELD, encoding="utf-8")
    nprim(f"sitl --scenario open.toml --out run --fault {','.join(endings)} {autopilot}", tmp_path)
    flown = {row["fault"]: row for row in rows(tmp_path / "run")}
    for fault, (outcome, ended, cause) in endings.items():
        row = flown[fault]
        assert (row["outcome"], row["ended"]) == (outcome, ended) and cause in row["detail"], row
        assert float(row["struck_at_mps"]) > 3.5 and float(row["stop_m"]) > 1


def test_a_confirmed_flight_that_is_killed_leaves_a_log_and_is_not_resumed(tmp_path):
    field, (keyboard, terminal), port = Field(tmp_path), pty.openpty(), free_port()
    with field.start("fly", "--log", "first.mcap", "--metrics-port", str(port), stdin=terminal) as process:
        field.turn_until(lambda: "Type ARM" in field.printed)
        assert "up to 2 m/s" in field.printed and "9 m away, bearing 090" in field.printed and field.orders == []
        assert "from 2 m/s it coasts about 1.5 m if the pilot takes over, and 2.1 m if" in field.printed
        with urllib.request.urlopen(f"http://127.0.0.1:{port}/metrics") as response:
            assert "nprim_flight_battery_ratio 0.9" in response.read().decode()
        os.write(keyboard, b"ARM\n")
        field.turn_until(lambda: field.rig.body.state[0] > 3)
        served = fetch(f"http://127.0.0.1:{port}/metrics")
        process.kill()
        field.turn_until(lambda: field.autopilot.modes.mode == Mode.HOLD and not processes_in(tmp_path))
    log = FlightLog(tmp_path / "first.mcap")
    assert list(log.read(UPDATE)) and log.is_whole
    value = partial(total, served)
    assert value("nprim_flight_phase", phase="navigating") == value("nprim_flight_phase") == 1
    assert value("nprim_flight_speed_meters_per_second") == pytest.approx(2, abs=0.4)
    assert 0.5 < value("nprim_flight_height_meters") < 3 and 0.05 < value("nprim_flight_guard_margin_meters") < 0.5
    assert 0 < value("nprim_flight_tracking_error_meters") < 0.5 and 0 < value("nprim_flight_odometry_age_seconds") < 1
    assert value("nprim_flight_lidar_returns") > 100 and value("nprim_flight_lidar_packets_total", result="used") > 1000
    assert (
        value("nprim_flight_setpoint_gap_seconds_count") > 100 > value("nprim_flight_plan_duration_seconds_count") > 2
    )
    assert value("nprim_flight_faults_total") == value("nprim_flight_tracks") == 0

    field.heard.clear()
    assert field.run("fly", "--arm") == 1 and "already armed" in field.printed
    assert field.orders == [] and field.autopilot.modes.mode == Mode.HOLD


def test_stock_failsafes_are_refused_and_left_as_they_are(tmp_path):
    field = Field(tmp_path, parameters={})
    assert field.run("fly", "--arm") == 1
    assert "COM_OBL_RC_ACT is 0" in field.printed and "COM_RC_OVERRIDE is 1" in field.printed
    assert field.run("doctor") == 1 and "FAIL  COM_OBL_RC_ACT is 0" in field.printed
    assert field.orders == []


def test_the_doctor_and_a_shadow_flight_command_nothing(tmp_path):
    field = Field(tmp_path, px4_parameters(Sitl(), Vehicle(px4={"mc_ref_w_n": 50.0})))  # as PX4 1.18
    assert field.run("doctor") == 0, field.printed
    assert "pass the pre-flight checks" in field.printed and "FAIL" not in field.printed
    assert "from 2 m/s it coasts about 1.5 m" in field.printed
    assert "Waiting: the lidar answers but sends no points yet, as its motor takes" in field.printed
    with field.start("fly", "--shadow", "--log", "shadow.mcap") as process:
        field.turn_until(lambda: "Shadowing" in field.printed)
        assert field.orders == []
        field.autopilot.take(set_armed(True))  # the pilot takes off
        field.autopilot.take(mavlink_command(22))
        field.heard.clear()
        field.turn_until(lambda: field.autopilot.modes.mode == Mode.HOLD)
        hovered = len(field.rig.states) + 600
        field.turn_until(lambda: len(field.rig.states) > hovered)
        os.killpg(process.pid, signal.SIGINT)
        field.turn_until(lambda: process.poll() is not None)
    assert process.returncode == 0 and field.orders == []
    assert any(update["commit"] for _, update in FlightLog(tmp_path / "shadow.mcap").read(UPDATE))
    wait_until(lambda: not processes_in(tmp_path))


def test_without_a_terminal_nothing_is_armed_unasked_and_no_log_is_overwritten(tmp_path):
    field = Field(tmp_path)
    assert field.run("fly") == 2 and "add --arm" in field.printed
    assert field.run("fly", "--arm", "--log", "mission.toml") == 2 and "File exists" in field.printed
    assert field.orders == []


def test_the_systemd_unit_cannot_start_a_flight_by_itself():
    lines = (Path(__file__).parents[2] / "flight/deploy/nprim-fly@.service").read_text(encoding="utf-8").splitlines()
    assert "[Install]" not in lines and {"Restart=no", "ExecStartPre=+/bin/rm /run/nprim-arm"} <= set(lines)
