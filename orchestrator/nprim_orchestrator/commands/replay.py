"""`nprim replay`: a flight log through the navigator again."""

import math
from collections.abc import Sequence
from pathlib import Path

import torch

from nprim_flight.log.reader import FlightLog
from nprim_flight.log.topics import GAP, SETUP, STATUS
from nprim_flight.onboard.replay import Comparison, replay
from nprim_models.policies.policy import Policy

_SAME_M = 0.01
_MAX_LINES = 20


def replay_log(path: Path, content: bytes, name: str) -> None:
    torch.set_num_threads(1)
    log, policy = FlightLog(path), Policy(content, name)
    comparisons = list(replay(log, policy))
    last = dict(log.read(SETUP, STATUS, GAP))
    if not log.is_whole:
        print("The log is cut off or damaged, as after a power cut. All before that point is replayed.")
    if GAP in last:
        print("The log lacks some of the navigator's records, as its disk was too slow. That alone makes differences.")
    if status := last.get(STATUS):
        fault = f", after a fault: {status['detail']}" if status["fault"] else ""
        print(f"It ends in the phase {status['phase']}, with PX4 in {status['mode']}{fault}.")
    is_flown = last.get(SETUP, {}).get("policy_sha256") == policy.sha256
    print(f"{name} is {'' if is_flown else 'not '}the policy that flew.")
    _show("commits of the navigator and its guard", [(one, one.commit_m) for one in comparisons])
    _show("plans of the policy", [(one, one.plan_m) for one in comparisons])


def _show(what: str, distances: Sequence[tuple[Comparison, float | None]]) -> None:
    compared = [(one, apart_m) for one, apart_m in distances if apart_m is not None]
    different = [(one, apart_m) for one, apart_m in compared if apart_m > _SAME_M]
    print(f"{len(different)} of {len(compared)} {what} differ from the log by over {_SAME_M:g} m.")
    if len(different) > _MAX_LINES:
        print(f"The {_MAX_LINES} largest:")
    largest = sorted(different, key=lambda pair: -pair[1])[:_MAX_LINES]
    for one, apart_m in sorted(largest, key=lambda pair: pair[0].time_s):
        east, north, up = one.position_W
        size = f"{apart_m:.2f} m apart" if math.isfinite(apart_m) else "only one side has one"
        print(f"  {one.time_s:7.2f} s  at ({east:.1f}, {north:.1f}, {up:.1f})  {size}")
