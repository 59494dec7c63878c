"""The stand-in is given what the companion sent to real PX4, and must answer as PX4 did."""

import os
from functools import cache
from itertools import groupby
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest
from pymavlink import mavutil

from nprim_flight.drivers.px4.messages import ARM, SET_MODE, Message, Mode
from nprim_sim_workers.core.time_step import STEP_S
from nprim_sim_workers.sitl.body import Body
from nprim_sim_workers.sitl.stand_in import StandIn
from rigs import VEHICLE

CAPTURES = Path(__file__).parents[3] / "shared/data/px4"
COMMANDS = (ARM, SET_MODE, 21, 22)
WANTED = ["HEARTBEAT", "COMMAND_LONG", "COMMAND_ACK", "SET_POSITION_TARGET_LOCAL_NED", "CURRENT_MODE"]


@cache
def captured(name):
    """(time, is from PX4, message)"""
    if not CAPTURES.is_dir():
        pytest.skip("the captures of real PX4 are not beside this checkout")
    with patch.dict(os.environ, MAVLINK20="1"):
        log = mavutil.mavlink_connection(str(CAPTURES / f"{name}.tlog"), dialect="development")
        found = list(iter(lambda: log.recv_match(type=WANTED), None))
    log.close()
    began_s = found[0]._timestamp
    return [(m._timestamp - began_s, m.get_srcComponent() == 1, Message(m.get_type(), m.to_dict())) for m in found]


def answers_to(capture, parameters):
    stand_in, body, answers = StandIn(VEHICLE.airframe, parameters, None), Body(VEHICLE.airframe, 0.0, 0.0, 0.0), []
    requests = [(time_s, message) for time_s, is_px4, message in capture if not is_px4][::-1]
    for time_s in np.arange(0, capture[-1][0], STEP_S):
        while requests and requests[-1][0] <= time_s:
            stand_in.take(requests.pop()[1])
        body.step(stand_in.step(time_s, body), np.zeros(3))
        answers += [(time_s, message) for message in stand_in.outbox]
        stand_in.outbox.clear()
    return answers


def results(messages):
    return [
        (m.fields["command"], m.fields["result"])
        for _, m in messages
        if m.name == "COMMAND_ACK" and m.fields["command"] in COMMANDS
    ]


def heartbeats(messages):
    """Each state, with when it was first shown."""
    names = ("type", "autopilot", "base_mode", "custom_mode", "system_status")
    states = [(tuple(m.fields[name] for name in names), time_s) for time_s, m in messages if m.name == "HEARTBEAT"]
    return [next(run) for _, run in groupby(states, lambda pair: pair[0])]


@pytest.mark.parametrize(
    ("name", "parameters"),
    [("nominal", {}), ("loss_default", {}), ("loss_hold", {"COM_OBL_RC_ACT": 5, "COM_OF_LOSS_T": 0.3})],
)
def test_it_acknowledges_and_changes_state_as_px4_did(name, parameters):
    capture = captured(name)
    real, ours = [(time_s, message) for time_s, is_px4, message in capture if is_px4], answers_to(capture, parameters)
    assert results(ours) == results(real)
    assert [state for state, _ in heartbeats(ours)] == [state for state, _ in heartbeats(real)]
    for (state, our_s), (_, real_s) in zip(heartbeats(ours), heartbeats(real), strict=True):
        is_timed_by_physics = state[3] == Mode.HOLD and state[4] != 5  # the ends of the take-off and the landing
        assert abs(our_s - real_s) < (6 if is_timed_by_physics else 1.1)
    last_modes = [[m.fields for _, m in side if m.name == "CURRENT_MODE"][-1] for side in (ours, real)]
    assert name == "nominal" or last_modes[0].items() <= last_modes[1].items()


def test_it_gives_the_double_acknowledgement_for_a_refused_mode():
    capture = captured("refuse")
    real = results([(time_s, message) for time_s, is_px4, message in capture if is_px4])
    assert real[2:6] == [(SET_MODE, 0), (SET_MODE, 1)] * 2
    assert results(answers_to(capture, {})) == real


def test_it_returns_to_offboard_by_itself_when_setpoints_resume():
    capture = captured("loss_hold")
    last = [message for _, is_px4, message in capture if message.name.startswith("SET_POS")][-1]
    resumed = [(capture[-1][0] + 0.05 * step, False, last) for step in range(60)]
    modes = [state[3] for state, _ in heartbeats(answers_to(capture + resumed, {"COM_OBL_RC_ACT": 5}))]
    assert modes[-3:] == [Mode.OFFBOARD, Mode.HOLD, Mode.OFFBOARD]
