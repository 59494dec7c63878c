"""The flight program's own steering, flying a model of PX4 over a link that is late and uneven."""

from collections import deque

import numpy as np
from pydantic import Field

from nprim_flight.control.px4_steering import LEAD_S, PERIOD_S, AttitudeSteering, Control, MotionSteering
from nprim_flight.control.tracker import Reference
from nprim_flight.core.airframe import Airframe
from nprim_flight.drivers.px4.gains import Px4Gains
from nprim_flight.drivers.px4.setpoints import Setpoint
from nprim_flight.drivers.px4.telemetry import Odometry
from nprim_flight.estimation.wind import GUST_TIME_S, WindEstimate
from nprim_models.core.geometry import Array
from nprim_models.core.settings import Settings
from nprim_sim_workers.core.time_step import STEP_S
from nprim_sim_workers.vehicle.px4_model import Px4Model

_PERIOD_STEPS = round(PERIOD_S / STEP_S)  # between setpoints, and between odometry messages


class Link(Settings):
    """The MAVLink connection between the flight program and PX4. The default is instant."""

    delay_s: float = Field(0.0, ge=0, le=0.5)  # each way
    jitter_s: float = Field(0.0, ge=0, le=0.5)  # the mean of a further, exponentially distributed delay of each message


class ThroughPx4:
    """The controller of a simulated aircraft that flies as the real one does."""

    lead_s = LEAD_S

    def __init__(
        self, control: Control, airframe: Airframe, gains: Px4Gains, link: Link, state: Array, rng: np.random.Generator
    ) -> None:
        self._px4 = Px4Model(airframe, gains, state)
        self._steering = (
            AttitudeSteering(airframe, gains, self._px4.throttle)
            if control == "px4-attitude"
            else MotionSteering(airframe, gains)
        )
        self._wind = WindEstimate(airframe, GUST_TIME_S)
        self._link, self._rng, self._step = link, rng, 0
        self._odometry = Odometry(0.0, state, 0.0)
        self._setpoint: Setpoint | None = None
        # Messages on their way, each with the time at which it arrives. None overtakes another.
        self._downlink: deque[tuple[float, Odometry]] = deque()
        self._uplink: deque[tuple[float, Setpoint]] = deque()

    def command(self, state: Array, reference: Reference) -> Array:
        """Return the command (COMMAND_SIZE,) for PX4's estimated state. Call it every STEP_S."""
        now_s = self._step * STEP_S
        if self._step % _PERIOD_STEPS == 0:
            self._downlink.append((self._arrival_s(now_s), Odometry(now_s, state, 0.0)))
            while self._downlink and self._downlink[0][0] <= now_s:
                _, self._odometry = self._downlink.popleft()
                self._wind.add(self._odometry.time_s, self._odometry.state)
            setpoint = self._steering.setpoint(self._odometry.state_at(now_s), reference, self._wind.acceleration_mps2)
            self._uplink.append((self._arrival_s(now_s), setpoint))
        while self._uplink and self._uplink[0][0] <= now_s:
            _, self._setpoint = self._uplink.popleft()
        self._step += 1
        return self._px4.command(state, self._setpoint or self._uplink[0][1])  # it was hovering on the first already

    def _arrival_s(self, now_s: float) -> float:
        link = self._link
        delay_s = link.delay_s + (self._rng.exponential(link.jitter_s) if link.jitter_s else 0.0)
        return now_s + delay_s - STEP_S / 2  # so that it counts from the nearest step
