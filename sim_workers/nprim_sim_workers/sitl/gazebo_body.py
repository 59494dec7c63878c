"""A SITL aircraft in Gazebo: its rotors, its contact with the ground and its IMU are all Gazebo's."""

from nprim_flight.core.airframe import VELOCITY_XYZ, level_state
from nprim_models.core.geometry import Array
from nprim_models.scan import Sensor
from nprim_sim_workers.backends.gazebo.simulator import GazeboSimulator
from nprim_sim_workers.backends.simulator import Simulation, open_simulator
from nprim_sim_workers.sitl.body import Body
from nprim_sim_workers.sitl.legs import legs_of
from nprim_sim_workers.vehicle.vehicle import Vehicle
from nprim_sim_workers.worlds.scenario import Course


class GazeboBody(Body):
    def __init__(self, simulation: Simulation, course: Course, vehicle: Vehicle, sensor: Sensor) -> None:
        super().__init__(vehicle.conditions.true_airframe(vehicle.airframe), *course.start[:2], course.heading_rad)
        self._legs = legs_of(vehicle, simulation, course.world)
        self.state = self.before = level_state(tuple(self._legs.place_under(course.start)), course.heading_rad)
        simulator = open_simulator(simulation)
        assert isinstance(simulator, GazeboSimulator)
        self.simulator = simulator
        simulator.reset(course.world, self._airframe, sensor, self.state[None], vehicle.model, is_real_time=True)

    @property
    def own_imu(self) -> tuple[Array, Array]:
        return self.simulator.inertial()

    def step(self, command: Array, wind_W: Array) -> None:
        if self.held_per_s or self.push_mps2.any():
            outside_mps2 = self.push_mps2 - self.held_per_s * self.state[VELOCITY_XYZ]
            self.simulator.drones[0].push(self._airframe.mass_kg * outside_mps2)
        self.before, self.state = self.state, self.simulator.step(command[None], wind_W)[0]
