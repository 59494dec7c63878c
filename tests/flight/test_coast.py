"""The predicted coast and the stand-in's, against the stops of real PX4."""

import numpy as np
import pytest

from bench_top import BenchTop
from nprim_flight.drivers.px4.coast import predicted_coast
from nprim_flight.drivers.px4.messages import Mode


@pytest.mark.parametrize(
    ("speed_mps", "braking_mps2", "timeout_s", "hold_m", "loss_m"),
    [(4, 10, 0.2, 3.37, 4.26), (7, 10, 0.2, 6.93, 8.63), (4, 8, 0.2, 3.63, 4.50), (4, 3, 0.3, 5.22, 6.36)],
)
def test_the_prediction_is_at_most_a_tenth_over_what_px4_1_17_flew(speed_mps, braking_mps2, timeout_s, hold_m, loss_m):
    predicted = predicted_coast({"MPC_ACC_HOR": braking_mps2, "COM_OF_LOSS_T": timeout_s}, speed_mps)
    for predicted_m, flown_m in zip(predicted, (hold_m, loss_m), strict=True):
        assert flown_m - 0.05 < predicted_m < 1.1 * flown_m


@pytest.mark.parametrize(("changed", "flown_m"), [({}, 4.26), ({"MPC_ACC_HOR": 3.0, "COM_OF_LOSS_T": 0.3}, 6.36)])
def test_the_stand_in_coasts_as_far_as_px4_when_the_program_dies(changed, flown_m):
    bench = BenchTop().reach_speed(after_m=15)
    bench.autopilot.parameters.update(changed)
    bench.program_runs, first = False, len(bench.states)
    bench.run(6)
    assert bench.modes.mode == Mode.HOLD and bench.speed_mps < 0.1
    assert np.ptp(np.array(bench.states)[first:, 0]) == pytest.approx(flown_m, rel=0.1)
