"""The request with which the control loop starts the planning process's navigation."""

from nprim_flight.control.envelope import Envelope
from nprim_flight.missions.mission import Mission, Route
from nprim_models.core.geometry import Array, Vector
from nprim_models.core.settings import Settings
from nprim_models.planners.protocol import Briefing
from nprim_models.scan import Sensor


class NavigationRequest(Settings):
    """All that the navigator needs from a start at rest. It is logged, so that a replay starts from the same."""

    route: Route
    speed_mps: float
    tolerance_m: float
    radius_m: float
    sensor: Sensor
    envelope: Envelope
    time_s: float
    state: tuple[float, ...]  # at that time
    shadow: bool
    take_off_W: Vector | None = None  # where the aircraft stood on the ground, if it has just climbed from there
    lands: bool = False  # whether to look for ground at the last goal
    # The planning process fills these in, so that a replay can set up the same navigator without the planner.
    is_policy: bool = True
    is_self_paced: bool = False

    @classmethod
    def of(
        cls,
        mission: Mission,
        route: Route,
        envelope: Envelope,
        time_s: float,
        state: Array,
        shadow: bool = False,
        take_off_W: Vector | None = None,
        lands: bool = False,
    ) -> "NavigationRequest":
        """Build the request for a mission, whose navigation starts from this state."""
        return cls(
            route=route,
            speed_mps=mission.speed_mps,
            tolerance_m=mission.tolerance_m,
            radius_m=mission.aircraft.radius_m,
            sensor=mission.aircraft.sensor_at(mission.speed_mps),
            envelope=envelope,
            time_s=time_s,
            state=tuple(state.tolist()),
            shadow=shadow,
            take_off_W=take_off_W,
            lands=lands,
        )

    @property
    def briefing(self) -> Briefing:
        return Briefing(self.speed_mps, self.radius_m, self.route.fence)
