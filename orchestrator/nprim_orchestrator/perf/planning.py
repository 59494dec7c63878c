"""How long the planners and simulators take, and how much memory ours needs."""

import tracemalloc
from collections.abc import Callable, Iterator
from statistics import median

import numpy as np

from nprim_models.policies.policy import Policy
from nprim_models.policies.shipped import SHIPPED_POLICIES
from nprim_models.training.ranker import example
from nprim_orchestrator.perf.flights import Timing
from nprim_orchestrator.perf.rows import REAL_TIME, Row, times_ms

_OURS = "neural-primitive"
_RIVALS = ("fast", "ego", "super", "yopo")
_SCAN = "the scan's period", 100.0, "ms"
_MANY_POINTS = 2000  # about as many as it is given in a thicket


def planning_rows(flights: int) -> Iterator[Row | str]:
    """All take turns, world by world, so that a machine whose speed drifts favours none. A string is a note."""
    network, rng = Policy(SHIPPED_POLICIES["npe2enet"].read_bytes(), "npe2enet"), np.random.default_rng(0)
    inputs = rng.random((1, network.metadata.points or 0, 3), np.float32), rng.random((1, 7), np.float32)
    check, full = Timing(_OURS, guard="check"), Timing(_OURS)
    rivals, forwards_ms = {name: Timing(name) for name in _RIVALS}, []
    for _ in range(flights):
        for timing in (check, full):
            timing.fly_another()
            forwards_ms += times_ms(lambda: network.forward(*inputs), 50)
        for timing in rivals.values():
            timing.fly_another()

    forward = "Npe2eNet's plain TorchScript forward pass", median(forwards_ms), "ms"
    yield Row(f"A replan with the check, {check.sensor}", check.plan_ms(), *forward, 3)
    yield Row("A replan with the full guard", full.plan_ms(), *forward, 2)
    yield Row("Its 99th percentile", full.plan_ms(99), "three times its median", 3 * full.plan_ms(), "ms", 1)
    for name, rival in rivals.items():
        theirs = f"{name}, {rival.sensor}", rival.planning_ms_per_s
        yield Row("Planning for a second of flight", full.planning_ms_per_s, *theirs, "ms/s", 5)
    yield Row(f"A native flight with the full guard, {full.sensor}", full.wall_ms_per_s, *REAL_TIME, 150)
    flown = {"ours with the check": check, "with the full guard": full} | rivals
    yield f"Arrivals: {', '.join(f'{name} {timing.arrivals}' for name, timing in flown.items())}."


def field_rows(flights: int) -> Iterator[Row]:
    plain, by_odometry = Timing(_OURS, preset="field"), Timing(_OURS, preset="field", vehicle={"pose": "lidar"})
    for _ in range(flights):
        plain.fly_another()
        by_odometry.fly_another()
    yield Row("Onboard work for a Mid-360 scan, with odometry", by_odometry.scan_ms(), *_SCAN, 100 / 8)
    yield Row("Its slowest", by_odometry.scan_ms(100), *_SCAN, 100 / 25)
    yield Row(f"A native flight of the field preset, {plain.sensor}", plain.wall_ms_per_s, *REAL_TIME, 25)


def gazebo_rows(flights: int, fast_lidar: bool) -> Iterator[Row]:
    lidar, target = ("our ray caster", 25) if fast_lidar else ("its lidar", 4)
    timing = Timing(_OURS, simulation={"name": "gazebo", "fast_lidar": fast_lidar})
    for _ in range(flights):
        timing.fly_another()
    yield Row(f"Gazebo with {lidar}, {timing.sensor}", timing.wall_ms_per_s, *REAL_TIME, target)


def memory_notes() -> Iterator[str]:
    file_mib, policy_mib, flight_mib = sizes_mib()
    yield f"The policy's file is {file_mib:.2f} MiB, and the paper's 1.38."
    yield f"Its weights and a plan on {_MANY_POINTS:,} points peak at {policy_mib:.2f} MiB, and the paper's at 11.5."
    yield f"With the map, the guard and the simulator, a flight allocates {flight_mib:.0f} MiB, beside its libraries."


def sizes_mib() -> tuple[float, float, float]:
    """The policy's file; its weights, as loaded and as compiled, with a plan's arrays; and a guarded flight's peak."""
    content = SHIPPED_POLICIES[_OURS].read_bytes()
    policy, file_mib = Policy(content, _OURS), len(content) / 2**20
    points = np.random.default_rng(0).uniform((0, -3, -2), (4, 3, 2), (_MANY_POINTS, 3)).astype(np.float32)
    _, state = example()
    flight_mib = _peak_mib(Timing(_OURS).fly_another)
    return file_mib, 2 * file_mib + _peak_mib(lambda: policy.infer(points, state)), flight_mib


def _peak_mib(work: Callable[[], object]) -> float:
    tracemalloc.start()
    work()
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak_bytes / 2**20
