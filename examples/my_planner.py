"""A planner of your own. From this folder: nprim bench --planners my_planner:Sidestep,expert --out runs/mine"""

import numpy as np

from nprim_models.scan import Sensor
from nprim_models.trajectory import quintic_to_rest


class Sidestep:
    sensor = Sensor(range_m=6.0, rate_hz=10.0)

    def __init__(self, briefing):
        self.briefing = briefing

    def plan(self, observation):
        """Of a level fan of trajectories, the clear one that ends nearest the goal. None keeps the old one."""
        position, goal = observation.start[0], observation.goal_W
        points = observation.surroundings.points_near(position, 6.0)
        points = points[np.abs(points[:, 2] - position[2]) < 1.0]  # only these can touch a level path
        duration_s = 8.0 / self.briefing.speed_mps
        angles = observation.heading_rad + np.radians(np.arange(-45, 46, 5))
        ends = position + 4.8 * np.column_stack([np.cos(angles), np.sin(angles), np.zeros_like(angles)])
        for end in sorted(ends, key=lambda end: np.linalg.norm(goal - end)):
            trajectory = quintic_to_rest(observation.start, end, duration_s)
            path = trajectory.positions(np.linspace(0, duration_s, 30))
            clearance_m = np.linalg.norm(path[:, None] - points, axis=2).min(initial=np.inf)
            if min(clearance_m, self.briefing.fence.depth_m(path).min()) > self.briefing.radius_m + 0.25:
                return trajectory
        return None
