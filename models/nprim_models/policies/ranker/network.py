"""The default policy as it is exported: the features, the network that costs each primitive, and the choice."""

import torch
from torch import Tensor, nn

from nprim_models.policies.mlp import mlp
from nprim_models.policies.ranker.layout import FEATURES, NEIGHBOURS
from nprim_models.policies.ranker.torch_features import Features, Situation, clearances
from nprim_models.primitives.reach import GROWTH
from nprim_models.primitives.velocity_changes import LATTICE


class Ranker(nn.Module):
    """Predicts the teacher's cost of each primitive, and flies the cheapest. It follows `choice.choose`."""

    lattice: Tensor
    neighbours: Tensor

    def __init__(self, widths: tuple[int, ...]) -> None:
        """`widths` are those of the hidden layers."""
        super().__init__()
        self.features, self.costs, self.growth = Features(), mlp(FEATURES, *widths, 1), GROWTH
        self.register_buffer("lattice", torch.tensor(LATTICE, dtype=torch.float32), persistent=False)
        self.register_buffer("neighbours", torch.tensor(NEIGHBOURS), persistent=False)

    def forward(self, points: Tensor, state: Tensor, tracks: Tensor | None = None) -> Tensor:
        """Points (n, 3), a state (12, or STATE_SIZE) and tracks (m, 9), in frame V, give (10).

        That is the coefficients of t^5, t^4 and t^3, and then the duration. docs/formats.md describes the inputs.
        """
        situation = self.features.situation_of(self._whole(state))
        points, tracks = points / situation.size_m, state.new_zeros([0, 9]) if tracks is None else tracks
        output = self._arrival(situation, points)
        if output.numel() == 0:
            table = self.features.ray_table(situation, points)
            best = self.lattice[self.costs(self.features(situation, points, table, tracks, self.lattice)).argmin()]
            rows = best.repeat(self.neighbours.shape[0], 1)
            rows[:, :2] += self.neighbours[:, :2] * best[4:]
            rows[:, 2] = (best[2] + self.neighbours[:, 2]).clamp(max=1.0)
            costs_s = self.costs(self.features(situation, points, table, tracks, rows))
            weights = torch.softmax(-costs_s / self.features.k["BLENDING_S"], 0)
            cubic, quartic, _, duration = self.features.changes_of(situation, weights.T @ rows)
            output = torch.cat([0 * cubic[0, 0], quartic[0, 0], cubic[0, 0], duration[0]])
        size_m, unit_s = situation.size_m, situation.unit_s
        scales = [size_m / unit_s**5] * 3 + [size_m / unit_s**4] * 3 + [size_m / unit_s**3] * 3 + [unit_s]
        return output * torch.tensor(scales).to(output)

    def _whole(self, state: Tensor) -> Tensor:
        """Twelve numbers are completed for the paper's aircraft, at the speed that their reach suits, with all seen."""
        if state.shape[0] > 12:
            return state
        time_scale = max(float(state[9]) / self.features.k["REACH"], 1.0) ** (1 / self.growth)
        stopping_s = max(time_scale * float(state[:3].norm()) / 12, 0.3)  # at 9 m/s^2
        aircraft = torch.tensor([time_scale, self.features.k["PAPERS_LAG_S"], stopping_s]).to(state)
        return torch.cat([state, aircraft, state.new_full([int(self.features.k["STATE_SIZE"]) - 15], 1e3)])

    def _arrival(self, situation: Situation, points: Tensor) -> Tensor:
        k, goal, velocity = self.features.k, situation.goal, situation.velocity
        distance, speed = float(goal.norm()), max(float(velocity.norm()), 1e-6)
        stopping = situation.stopped - k["BEFORE_STOP_S"] * situation.rate_hz
        is_ahead = float(goal[0]) >= k["ARRIVING_COSINE"] * distance or speed < 1
        if not (distance <= max(k["ARRIVING"], k["ARRIVING_STOPS"] * speed * stopping) and is_ahead):
            return goal[:0]
        from_rest = k["ARRIVAL_PACE"] * (distance * situation.stretch) ** 0.5
        T = max(min(2 * distance / speed, from_rest), 2 * stopping)
        boundary = torch.stack([goal, velocity * T, situation.acceleration * T**2])
        highest = torch.tensor([[6.0, -3.0, -0.5], [-15.0, 8.0, 1.5], [10.0, -6.0, -1.5]]).to(goal) @ boundary
        u = torch.linspace(0, 1, int(k["ARRIVAL_KNOTS"]) + 1).to(goal).unsqueeze(1)
        path = u * (boundary[1] + u * (boundary[2] / 2 + u * (highest[2] + u * (highest[1] + u * highest[0]))))
        required = (situation.required_m - k["ARRIVAL_SLACK_M"]) / situation.size_m
        if float(clearances(points, path[:-1], path[1:], 2 * required).min()) < required:
            return goal[:0]
        return torch.cat([highest[0] / T**5, highest[1] / T**4, highest[2] / T**3, torch.tensor([T]).to(goal)])
