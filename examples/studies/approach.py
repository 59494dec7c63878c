"""The worlds of approach.toml and ambush.toml, in which a person walks at the aircraft, and a picture of its view.

python examples/studies/approach.py docs/people-in-view.png
"""

import math
import sys

import numpy as np

import nprim

HEIGHT_M, RADIUS_M = 1.8, 0.25  # of the person
HOVER_M = 1.3
SETS_OFF_S, FROM_M = 4.0, 8.0
TRUNK_AT_M = 12.0  # along the route, by when the aircraft is at full speed
AIRCRAFT_MPS = 4.0  # the speed limit that the crossing is timed for
LOST_S = 1.1  # that the field aircraft loses in speeding up


def walker(rng: np.random.Generator, stops: np.ndarray, bearing_deg: float = 0.0) -> nprim.Layout:
    """The aircraft comes 3 m and hovers. The person walks through that place from this side, at 0.8 to 2 m/s."""
    bearing_rad, duration_s = math.radians(bearing_deg + rng.uniform(-5, 5)), 2 * FROM_M / rng.uniform(0.8, 2.0)
    x, y = FROM_M * math.cos(bearing_rad), FROM_M * math.sin(bearing_rad)
    path = [(SETS_OFF_S, x, y, 0.0), (SETS_OFF_S + duration_s, -x, -y, 0.0)]
    world = nprim.World(movers=[nprim.Mover(radius_m=RADIUS_M, height_m=HEIGHT_M, path=path)])
    return nprim.Layout(world, start=(-3.0, 0.0, HOVER_M), goal=(0.0, 0.0, HOVER_M))


def ambush(
    rng: np.random.Generator, stops: np.ndarray, is_hidden: bool = True, has_passer: bool = True
) -> nprim.Layout:
    """A person stands beside the route, and crosses it at 1.2 to 2 m/s at about the time when the aircraft comes.

    They wait behind a trunk if `is_hidden`. With `has_passer`, another walks in plain view, 5 m from the route.
    """
    side, trunk_m, pace_mps = rng.choice([-1, 1]), rng.uniform(0.3, 0.6), rng.uniform(1.2, 2.0)
    trunk_y, x = side * (trunk_m + rng.uniform(0.5, 1.3)), TRUNK_AT_M + trunk_m + RADIUS_M + 0.05
    y = trunk_y * x / TRUNK_AT_M
    sets_off_s = LOST_S + x / AIRCRAFT_MPS + rng.uniform(-0.5, 1.0) - abs(y) / pace_mps
    crossing = [(sets_off_s, x, y, 0.0), (sets_off_s + 8 / pace_mps, x, y - 8 * side, 0.0)]
    paths = [crossing] + [[(0.0, 7.0, 5.0, 0.0), (10.0, -5.0, 5.0, 0.0)]] * has_passer
    people = [nprim.Mover(radius_m=RADIUS_M, height_m=HEIGHT_M, path=path) for path in paths]
    world = nprim.World(cylinders=np.array([[TRUNK_AT_M, trunk_y, trunk_m, 5.0]])[: int(is_hidden)], movers=people)
    return nprim.Layout(world, start=(0.0, 0.0, HOVER_M), goal=(TRUNK_AT_M + 6, 0.0, HOVER_M))


def draw(file: str) -> None:
    """Draw where the `field` aircraft's lidar has at least 10 returns a scan from a person, in a level hover."""
    import matplotlib.pyplot as plt

    from nprim_flight.drivers.livox.packets import POINTS_PER_S
    from nprim_models.scan import Sensor
    from nprim_sim_workers.sensors.mid360_pattern import pattern
    from nprim_sim_workers.worlds.ray_caster import cast

    sensor = Sensor(kind="mid360", mount_tilt_deg=-20, mount_position_m=(0.08, 0, 0.1))
    ahead_m, left_m = np.linspace(-6, 6, 81), np.linspace(0, 6, 41)
    figure, panels = plt.subplots(1, 3, figsize=(10, 3.9), sharey=True, layout="constrained")
    for panel, hover_m in zip(panels, (1.0, HOVER_M, 1.8), strict=True):
        R_WS, p_WS = sensor.pose(np.eye(3), np.array([0.0, 0.0, hover_m]))
        rays_W = pattern(0, round(POINTS_PER_S / sensor.rate_hz)) @ R_WS.T
        floor_m, returns = cast(nprim.World(), p_WS, rays_W, 12.0), np.zeros((len(ahead_m), len(left_m)))
        for i, j in np.ndindex(returns.shape):
            person = nprim.World(cylinders=np.array([[ahead_m[i], left_m[j], RADIUS_M, HEIGHT_M]]))
            returns[i, j] = np.count_nonzero(cast(person, p_WS, rays_W, 12.0) < floor_m)
        both_sides = np.hstack([returns[:, :0:-1], returns])
        panel.contourf(ahead_m, ahead_m, both_sides, [-1, 9.5, np.inf], colors=["#d9a5a0", "#eef4ee"])
        panel.plot(0, 0, "k^")
        panel.set(title=f"Hovering at {hover_m:g} m", xlabel="To the side (m)", aspect="equal")
    panels[0].set_ylabel("Ahead (m)")
    figure.suptitle("Red: where the Mid-360, tilted 20 degrees down, does not see a person of 1.8 m")
    figure.savefig(file, dpi=90)


if __name__ == "__main__":
    draw(sys.argv[1])
