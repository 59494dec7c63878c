"""What `nprim replay` says of a collision."""

import re

import numpy as np
import pytest

from nprim_models.scan import Sensor
from nprim_models.trajectory import Quintic
from nprim_sim_workers.env.recording import Recording
from nprim_sim_workers.worlds.clouds.scan_site import ScanSite
from nprim_sim_workers.worlds.voxels import Voxels
from nprim_sim_workers.worlds.world import World
from rigs import VEHICLE, course, fly_with


class Line:
    """Keeps to one straight line, whatever is in the way."""

    sensor = Sensor()

    def __init__(self, velocity):
        self._velocity = velocity

    def plan(self, observation):
        since_s = max(observation.start[0][0] / self._velocity[0], 0)
        return Quintic(
            np.array([*np.zeros((4, 3)), self._velocity, (0, 0, 3) + since_s * np.array(self._velocity)]), 20.0
        )


def explained(velocity, world, *site):
    way, recording = course((40.0, 0.0, 3.0), world=world), Recording()
    fly_with(way, Line(velocity), observer=recording)
    text = " ".join(recording.explain(way, VEHICLE.airframe.radius_m, *site))
    assert "ends in collision" in text and not re.search(r"-[\d.]+ [ms] ", text), text
    return text


@pytest.mark.parametrize(
    ("velocity", "world", "words"),
    [
        ((2, 0, -1), World(), "goes into the floor"),
        ((2, 0, 0), World(cylinders=np.array([[5.0, 0, 1, 10]])), "goes into an obstacle"),
        ((2, 0, 0), World(capsules=np.array([[5.0, -9, 3.11, 5, 9, 3.11, 0.01]])), "passes 0.10 m from an obstacle"),
    ],
    ids=["floor", "trunk", "wire"],
)
def test_it_names_what_was_struck_and_gives_no_negative_distance(velocity, world, words):
    text = explained(velocity, world)
    assert words in text and "the plan itself collides" in text
    assert ("It struck the floor" in text) == ("floor" in words)


def test_it_names_a_scans_ground():
    voxels = Voxels.empty((0.0, -2.0, 0.0), 0.1, np.array([80, 40, 12]))
    voxels.fill(np.array([(x, y, 9) for x in range(80) for y in range(40)]))
    site = ScanSite((0.0, 0.0, 0.0), voxels, np.full((8, 4), 0.95), 1.0)
    assert "It struck the ground" in explained((2, 0, -1), site.world, site)
