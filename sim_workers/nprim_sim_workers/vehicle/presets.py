"""The named set-ups of aircraft, sensor and imperfections."""

from typing import Any, NamedTuple

from nprim_flight.control.px4_steering import PLANNING_DELAY_S


class Preset(NamedTuple):
    """Both parts are keys of a campaign file."""

    aircraft: dict[str, Any]  # an aircraft file takes the place of this part
    imperfections: dict[str, Any]  # what PX4 adds by itself in SITL, and a simulator must imitate


PRESETS = {
    "paper": Preset({}, {}),
    # An ordinary 1.8 kg quadrotor with a Mid-360, flown through PX4. Its figures are estimates, not measurements.
    "field": Preset(
        aircraft={
            "vehicle": {
                "controller": "px4-attitude",
                "airframe": {
                    "mass_kg": 1.8,
                    "radius_m": 0.3,
                    "thrust_to_weight": 2.0,
                    "motor_lag_s": 0.06,
                    "arm_m": 0.19,
                    "inertia_kgm2": [0.022, 0.022, 0.04],
                    "drag_per_s": 0.3,
                },
            },
            "sensor": {"kind": "mid360", "mount_tilt_deg": -20, "mount_position_m": [0.08, 0, 0.10]},
        },
        # The estimator and the link are as examples/fit_px4_model.py measured them in SITL, in calm and in wind.
        imperfections={
            "vehicle": {
                "navigation": {"delay_s": PLANNING_DELAY_S},
                "link": {"delay_s": 0.008, "jitter_s": 0.003},
                "conditions": {
                    "estimator": {
                        "position_m": [0.045, 0.02],
                        "position_time_s": 8.0,
                        "velocity_mps": [0.022, 0.007],
                        "velocity_time_s": 1.9,
                        "attitude_deg": [0.07, 0.45],
                        "attitude_time_s": 0.8,
                    }
                },
            }
        },
    ),
}
