"""The calibration's logic, in simulated time."""

import numpy as np
import pytest
import tomli
from scipy.spatial.transform import Rotation

from nprim_flight.cli.calibrate import describe
from nprim_flight.drivers.livox.mount import Lidar, mount_of
from nprim_flight.estimation.calibration.calibration import Calibration
from nprim_flight.missions.aircraft import Aircraft
from nprim_models.core.settings import parse
from nprim_models.errors import NprimError
from nprim_sim_workers.worlds.world import World
from walk import calibrated, carry, grove, turned_by_hand

R_BL = Rotation.from_euler("YXZ", [27, 3, 110], degrees=True).as_matrix()


@pytest.fixture(scope="module")
def walk():
    return carry(grove(), turned_by_hand(roll_s=4, pitch_s=4, circle_s=8), R_BL=R_BL)


@pytest.fixture(scope="module")
def found(walk):
    return calibrated(walk, delay_s=0.07).result()


def test_it_finds_the_mount_the_delay_and_the_bias(walk, found):
    assert found[:3] == pytest.approx((-27, 3, 110), abs=3 * found.deviation_deg) and found.deviation_deg < 0.25
    assert found.delay_s == pytest.approx(0.07, abs=0.005)
    assert found.force_bias_mps2 == pytest.approx(walk.upright_bias_mps2, abs=0.015)


def test_its_lines_are_an_aircraft_with_that_mount_and_warn_of_a_roll(found):
    aircraft = parse(Aircraft, tomli.loads(text := describe(found, Lidar())))
    stated = mount_of(aircraft.sensor, aircraft.lidar.yaw_deg)[0]
    assert np.degrees(Rotation.from_matrix(stated.T @ R_BL).magnitude()) == pytest.approx(3, abs=0.6)
    assert R_BL[1, 2] < 0 and "degrees to the right" in text
    assert "WARNING" not in describe(found._replace(roll_deg=0.5), Lidar())


def test_it_says_what_motion_is_lacking(walk):
    assert len(Calibration().lacking()) == 3
    rolled = calibrated(walk, until_s=4.8)
    assert [motion.split()[0] for motion in rolled.lacking()] == ["pitch", "hold"]
    with pytest.raises(NprimError, match="too little motion to calibrate: pitch"):
        rolled.result()


def test_it_refuses_gyroscopes_that_disagree(walk):
    with pytest.raises(NprimError, match="do not show the same motion"):
        calibrated(walk, delay_s=0.6).result()


def test_it_refuses_open_ground():
    with pytest.raises(NprimError, match="poor, from open ground"):
        calibrated(carry(World(), turned_by_hand()[:600])).result()
