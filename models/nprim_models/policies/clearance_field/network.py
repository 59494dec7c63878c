"""The default policy's network, and the choice of a primitive, which is exported in the same file.

For each point, the network gives the point's offset from a primitive as an affine function of the direction in
which that primitive ends. The shortest offset over all points is the primitive's clearance, so any direction can be
evaluated. It is learned for one library; scaling length and time maps every reach and speed onto that one.
"""

import torch
from torch import Tensor, nn

from nprim_models.policies.mlp import mlp
from nprim_models.primitives import reach
from nprim_models.primitives.library import Library
from nprim_models.scan import ray_grid

LIBRARY = Library(columns=19)  # every 5 degrees, with straight ahead among them
_INPUT_SIZES = (
    3.0,
    2.0,
    2.0,
    4.0,
    4.0,
    4.0,
    4.0,
)  # typical values, to normalise: a point (m), the speed, the acceleration


class ClearanceField(nn.Module):
    """Learns the clearance between points and primitives, and chooses a primitive by it."""

    input_sizes: Tensor
    directions: Tensor
    left: Tensor
    right: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.offsets = mlp(7, 64, 64, 64, 12)
        self.register_buffer("input_sizes", torch.tensor(_INPUT_SIZES))
        lattice = ray_grid(LIBRARY.horizontal_deg, LIBRARY.vertical_deg, LIBRARY.columns, LIBRARY.rows)
        self.register_buffer("directions", torch.tensor(lattice, dtype=torch.float32))
        pairs = torch.block_diag(*[torch.ones(4, 4)] * 3).nonzero()
        self.register_buffer("left", torch.eye(12)[:, pairs[:, 0]].contiguous())
        self.register_buffer("right", torch.eye(12)[:, pairs[:, 1]].contiguous())
        self.radius_m, self.duration_s = LIBRARY.radius_m, LIBRARY.duration_s
        self.fastest = reach.FASTEST
        self.shares = list(reach.SHARES)
        # Tuned on the tuning worlds. Costs are in metres of progress.
        self.safe_m = 0.33  # a primitive with less clearance is refused
        self.comfort_m = 0.6  # less clearance than this has a cost
        self.comfort_weight = 2.5  # that cost, for each metre that is lacking
        self.slack_m = 0.04  # how much nearer it may go, where the aircraft is already within safe_m
        self.climb_weight = 0.2  # the sensor sees less up and down than to the sides

    def squared_distances(self, points: Tensor, motion: Tensor, directions: Tensor) -> Tensor:
        """Points (..., n, 3), speed and acceleration (..., 4), and directions (m, 3) give (..., n, m)."""
        inputs = torch.cat([points, motion.unsqueeze(-2).expand(list(points.shape[:-1]) + [4])], dim=-1)  # noqa: RUF005
        affine = self.offsets(inputs / self.input_sizes)  # a 3 x 4 matrix A, row by row
        ends = torch.cat([torch.ones_like(directions[:, :1]), self.radius_m * directions], dim=1).repeat(1, 3)
        # |A e|^2 is a sum over pairs of entries in one row, which avoids a tensor of every offset.
        return ((affine @ self.left) * (affine @ self.right)) @ ((ends @ self.left) * (ends @ self.right)).T

    def forward(self, points: Tensor, state: Tensor) -> Tensor:
        """Points (n, 3) and a state (12) in frame V give (10): the coefficients of t^5, t^4 and t^3, and the duration.

        The state is the velocity, the acceleration, the goal, the longest reach, its duration, and spare clearance.
        """
        velocity, acceleration, goal = state[0:3], state[3:6], state[6:9]
        full_m, full_s, speed, goal_m = float(state[9]), float(state[10]), float(velocity.norm()), float(goal.norm())
        shortest = (speed * full_s / (self.fastest * full_m)) ** 2
        directions = torch.cat([self._toward(goal), self.directions])
        points = torch.cat([points, torch.full([1, 3], -full_m)])  # far behind: the minimum needs one point
        comfort_m = self.comfort_m + float(state[11])
        required_m = min(self.safe_m + float(state[11]), float(points.norm(2, 1).min()) - self.slack_m)

        best_end, best_s, best_m = goal, full_s, -1.0
        for step in self.shares:
            share = min(1.0, max(step * min(1.0, goal_m / full_m), shortest, 1e-3))
            reach_m, duration_s = share * full_m, share**0.5 * full_s
            size, time_scale = reach_m / self.radius_m, duration_s / self.duration_s
            motion = torch.cat(
                [velocity.norm().unsqueeze(0) * (time_scale / size), acceleration * (time_scale**2 / size)]
            )
            # The field is learned near the primitives only; what lies farther out cannot be the nearest that matters.
            near = points[points.norm(2, 1) < reach_m + 1.5 * size + comfort_m]
            near = torch.cat([near / size, torch.full([1, 3], -2.0)])
            clearance_m = size * self.squared_distances(near, motion, directions).amin(dim=0).clamp(min=0).sqrt()
            cost = (reach_m * directions - goal).norm(2, 1)
            cost += self.climb_weight * reach_m * (directions[:, 2] - goal[2] / max(goal_m, 1e-6)).abs()
            cost += self.comfort_weight * (comfort_m - clearance_m).clamp(min=0)
            choice = (cost + 1e3 * (required_m - clearance_m).clamp(min=0)).argmin()
            if float(clearance_m[choice]) > best_m:
                best_end, best_s, best_m = reach_m * directions[choice], duration_s, float(clearance_m[choice])
            if best_m >= required_m or share <= shortest:
                break

        boundary = torch.stack([best_end, velocity * best_s, acceleration * best_s**2])
        to_rest = torch.tensor([[6.0, -3.0, -0.5], [-15.0, 8.0, 1.5], [10.0, -6.0, -1.5]])
        coefficients = to_rest @ boundary / torch.tensor([[best_s**5], [best_s**4], [best_s**3]])
        return torch.cat([coefficients.flatten(), torch.tensor([best_s])])

    def _toward(self, goal: Tensor) -> Tensor:
        """(1, 3): the goal's own direction if the lattice spans it, so that open air is crossed in a straight line."""
        direction = (goal / goal.norm().clamp(min=1e-6)).unsqueeze(0)
        return direction if float((self.directions @ direction.T).max()) > 0.99 else self.directions[:1]
