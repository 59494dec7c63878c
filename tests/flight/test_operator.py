"""An operator's acts, in simulated time."""

import json
import math
import os
import pty
import time
from pathlib import Path

import numpy as np
import pytest

from bench_top import AIRCRAFT, HEAVY_AIRCRAFT, BenchTop, heavy_in_wind, mission_to
from nprim_flight.drivers.px4.messages import ACCEPTED, COMPANION, DENIED, NOT_NOW, Message, Mode, set_mode
from nprim_flight.onboard.acts import ACT_COMMAND, act_from_command, act_from_words
from nprim_flight.onboard.attendance import WAIT_S, Attendance
from nprim_flight.onboard.faults import Fault
from nprim_flight.onboard.flown_path import FlownPath
from nprim_flight.onboard.phases import Phase
from nprim_flight.onboard.terminal_input import TerminalInput
from nprim_models.errors import InputError
from nprim_sim_workers.sitl.operator_script import ScriptedOperator, read_script
from rigs import dense

ACTIONS = Path(__file__).parents[2] / "examples/flight/qgc-actions.json"


def goals(*places):
    return [{"east_m": east_m, "north_m": north_m, "up_m": 2.75} for east_m, north_m in places]


def paused(mission=None, attendance=None, **options):
    bench = BenchTop(mission, **options).start(attendance)
    bench.run(20, until=lambda: bench.position[0] > 3)
    assert bench.act("pause")[0] == ACCEPTED
    bench.reach(Phase.AWAITING_OPERATOR)
    return bench


def test_it_pauses_resumes_and_comes_home_through_a_forest_the_way_that_it_flew_and_the_log_replays(tmp_path):
    bench = BenchTop(mission_to(goals=goals((18, -7), (18, 7), (50, 0))), dense(1).world, start=(-32.0, 0.0)).start()
    bench.run(40, until=lambda: bench.report.goals_left == 2 and bench.position[1] > -4)
    assert bench.act("pause") == (ACCEPTED, "Operator: pause")
    assert bench.act("resume")[0] == NOT_NOW
    bench.reach(Phase.AWAITING_OPERATOR)
    held_s = bench.now_s
    bench.run(1)
    assert bench.modes.mode == bench.modes.intended == Mode.HOLD and bench.sent_since(held_s) == []

    assert bench.act("resume")[0] == ACCEPTED
    resumed = len(bench.states)
    bench.run(20, until=lambda: bench.position[1] > 4)
    assert bench.position[1] > 4 and min(state[1] for state in bench.states[resumed:]) > -4  # not back to goal 1
    assert bench.act("return")[0] == ACCEPTED
    turned = len(bench.states)
    assert bench.finish() is None and bench.supervisor.outcome is None
    assert not bench.modes.is_armed and math.dist(bench.position[:2], (-32, 0)) < 1.5

    places = np.array(bench.states)[:, :2]
    apart_m = np.linalg.norm(places[turned::20, None] - places[:turned:10], axis=2).min(axis=1)
    assert apart_m.max() < 2.5 and bench.least_clearance_m > 0.15  # a straight line home is 8 m from that way
    comparisons = bench.replayed(tmp_path / "log")
    assert {one.trajectory_m for one in comparisons} <= {0.0, None} and len(comparisons) > 80


def test_a_fault_must_have_cleared_and_a_new_goal_is_held_at_before_the_mission_goes_on():
    bench = BenchTop(mission_to(12, finish="hold")).reach_speed(2, Attendance(has_terminal=True))
    bench.lidar.is_silent = True
    bench.reach(Phase.AWAITING_OPERATOR)
    assert bench.act("resume") == (NOT_NOW, "Refused resume: whole scans have stopped coming from the lidar")
    bench.lidar.is_silent = False
    bench.run(1)
    assert bench.supervisor.phase == Phase.AWAITING_OPERATOR  # the refused act is not carried out later
    assert bench.act("goal 9 40 3")[0] == DENIED and bench.act("goal 9 4 3")[0] == ACCEPTED
    bench.reach(Phase.AWAITING_OPERATOR)
    assert math.dist(bench.position, (9, 4, 3.25)) < 0.7 and bench.supervisor.outcome.fault == Fault.LIDAR
    assert bench.act("resume")[0] == ACCEPTED
    bench.reach(Phase.AWAITING_OPERATOR)
    assert math.dist(bench.position[:2], (12, 0)) < 0.7 and bench.supervisor.outcome is None
    assert "no goal left" in bench.act("resume")[1] and bench.act("land")[0] == ACCEPTED
    assert bench.finish() is None and bench.body.is_on_ground and not bench.modes.is_armed


def test_it_is_taken_back_from_hold_in_wind_without_being_blown_away():
    bench = paused(mission_to(aircraft=HEAVY_AIRCRAFT), vehicle=heavy_in_wind(4, 0))
    held_at, held = bench.position, len(bench.states)
    assert bench.act("resume")[0] == ACCEPTED
    bench.run(5, until=lambda: bench.supervisor.planning.is_navigating)
    assert max(math.dist(state[:3], held_at) for state in bench.states[held:]) < 0.25
    bench.run(3)
    assert bench.supervisor.fault_event is None and bench.position[0] > held_at[0] + 2


@pytest.mark.parametrize("is_resuming", [False, True])
def test_after_the_pilot_has_taken_over_no_act_takes_the_aircraft_back(is_resuming):
    bench = paused()
    bench.run(0.1)  # no report of the mode is fresh, so no request crosses the pilot's on the link
    if is_resuming:
        assert bench.act("resume")[0] == ACCEPTED
    bench.autopilot.take(set_mode(Mode.POSITION))
    chosen_s = bench.now_s
    bench.run(0.1)
    bench.autopilot.take(set_mode(Mode.HOLD))
    bench.run(0.6)
    assert bench.act("resume")[0] == NOT_NOW and bench.supervisor.phase == Phase.DONE
    assert bench.supervisor.outcome.fault == (Fault.PILOT if is_resuming else Fault.INTERRUPTED)
    assert bench.sent_since(chosen_s + 0.05) == bench.sent_since(chosen_s, "COMMAND") == []


def test_it_waits_again_if_px4_refuses_offboard_but_not_for_ever():
    bench = paused(attendance=Attendance(asked_s=1))
    bench.modes.choose = lambda mode: False
    assert bench.act("resume")[0] == ACCEPTED
    bench.reach(Phase.AWAITING_OPERATOR, 4)
    assert "did not enter Offboard" in bench.supervisor.fault_event.detail
    bench.finish(1.1)
    assert bench.supervisor.outcome and bench.modes.mode == Mode.HOLD


def test_after_a_jump_it_does_not_wait_since_its_goals_are_in_another_frame():
    bench = paused(mission_to(aircraft=AIRCRAFT | {"control": "px4-setpoints"}))
    bench.pose.jump(np.array([0.0, 1.0, 0.0]))
    bench.finish(0.1)
    assert bench.act("return")[0] == NOT_NOW


def test_it_waits_only_for_somebody_who_is_there():
    nobody, watched, at_terminal = Attendance(), Attendance(), Attendance(has_terminal=True)
    watched.heartbeat_s = 98.0
    assert [one.wait_s(100.0, False) for one in (nobody, watched, at_terminal)] == [0, WAIT_S, WAIT_S]
    assert (
        watched.wait_s(110.0, False) == at_terminal.wait_s(100.0, True) == Attendance(True, 0).wait_s(0.0, False) == 0
    )


def test_the_way_home_leaves_loops_out():
    path = FlownPath((0.0, 0.0, 2.0))
    corners = np.array([(0, 0, 2), (10, 0, 2), (10, 5, 2), (5, 5, 2), (5, -5, 2)], float)
    for position in np.concatenate([np.linspace(*corners[leg : leg + 2], 500) for leg in range(4)]):
        path.extend(position)
    assert path.length_m == pytest.approx(10, abs=1.5) and max(x for x, _, _ in path.way_back_W) < 5.9
    assert path.way_back_W[-1] == (0, 0, 2)


@pytest.mark.parametrize("words", ["pause", "resume", "return", "land", "goal 1.5 -2 3", "goal 1 2 3 ground"])
def test_an_act_means_the_same_typed_and_sent(words):
    act = act_from_words(f" {words.upper()}\r")
    assert str(act) == words and act_from_command(act.message.fields) == act


@pytest.mark.parametrize(
    "words", ["", "go", "pause now", "goal 1 2", "goal 1 2 x", "goal 1 nan 2", "goal 1 2 50 ground"]
)
def test_what_is_no_act_is_refused(words):
    with pytest.raises(InputError):
        act_from_words(words)


def test_the_example_actions_of_qgroundcontrol_are_the_acts_that_their_labels_say():
    for action in json.loads(ACTIONS.read_text(encoding="utf-8"))["actions"]:
        assert (action["mavCmd"], action["compId"]) == (ACT_COMMAND, COMPANION)
        act = act_from_command({f"param{number}": 0 for number in range(1, 8)} | action)
        assert act.verb.name.lower() in action["label"].lower()


def test_typed_lines_arrive_whole():
    keyboard, descriptor = pty.openpty()
    terminal, lines = TerminalInput(descriptor), []
    for typed in (b"pau", b"se\n\n", b"goal 1 2 3\n"):
        os.write(keyboard, typed)
    for _ in range(3000):
        if len(lines := lines + [*terminal.lines()]) < 2:
            time.sleep(0.01)
    assert lines == ["pause", "goal 1 2 3"]


def test_a_scripted_operator_repeats_an_act_until_it_is_answered_and_then_waits_for_the_next():
    sent, results, heard = [], [NOT_NOW, ACCEPTED, DENIED], []
    operator = ScriptedOperator(read_script("2:pause,3:goal 1 2 3"), sent.append)
    operator.start(0.0)
    times_s = []
    for now_s in np.arange(0, 12, 0.25):
        operator.step(now_s, heard)
        heard = [
            Message("COMMAND_ACK", {"command": ACT_COMMAND, "result": results.pop(0)}) for m in sent if "LONG" in m.name
        ]
        times_s += [now_s] * len(heard)
        sent.clear()
    assert times_s == [2, 3, 6.25] and list(map(str, operator.accepted)) == ["pause"]
