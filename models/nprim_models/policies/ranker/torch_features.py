"""The ranker's primitives and their features in TorchScript, so that a policy file needs nothing of this project.

It follows `velocity_changes`, `geometry` and `features`, for all primitives at once.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from nprim_models.policies.ranker import layout
from nprim_models.primitives import velocity_changes as primitives


class Situation(NamedTuple):
    """As `velocity_changes.Situation`, with the table of the seen space."""

    velocity: Tensor
    acceleration: Tensor
    goal: Tensor
    size_m: float
    unit_s: float
    rate_hz: float
    top_speed: float
    stretch: float
    stopped: float
    required_m: float
    lag_s: float
    seen_m: Tensor


class Changes(NamedTuple):
    """Primitives, a row each."""

    cubic: Tensor  # (k, 1, 3)
    quartic: Tensor  # (k, 1, 3)
    aim: Tensor  # (k, 1, 3)
    duration: Tensor  # (k, 1)


def positions_at(situation: Situation, changes: Changes, times: Tensor) -> Tensor:
    """Times (k, m) give (k, m, 3)."""
    t = torch.minimum(times, changes.duration).unsqueeze(2)
    mean = situation.acceleration / 2 + t * (changes.cubic + t * changes.quartic)
    return t * (situation.velocity + t * mean) + (times.unsqueeze(2) - t) * changes.aim


def clearances(points: Tensor, a: Tensor, b: Tensor, within: float) -> Tensor:
    """The distance from each segment, with the ends a and b (k, 3), to the points (n, 3), up to `within`."""
    low, high = torch.minimum(a, b).amin(0) - within, torch.maximum(a, b).amax(0) + within
    centre = (low + high) / 2  # squared distances from the origin would lose precision
    near = torch.cat([points[((points > low) & (points < high)).all(1)], (high + within).unsqueeze(0)]) - centre
    a, line = a - centre, b - a
    length = line.square().sum(1, keepdim=True).clamp(min=1e-9)
    along = torch.addmm(-(a * line).sum(1, keepdim=True), line, near.T)
    share = (along / length).clamp_(0, 1)
    squared = torch.addmm(near.square().sum(1), a, near.T, alpha=-2).addcmul_(share, share * length - 2 * along)
    return (squared.amin(1) + a.square().sum(1)).clamp(0, within**2).sqrt()


def _read(table: Tensor, slopes: Tensor, half_width: float, half_height: float) -> Tensor:
    places = slopes / torch.tensor([half_width, half_height]).to(slopes)
    return nn.functional.grid_sample(table, places, padding_mode="border", align_corners=True)[:, 0]


def _unit(vectors: Tensor) -> Tensor:
    return vectors / vectors.norm(2, -1, True).clamp(min=1e-6)


class Features(nn.Module):
    """Turns a situation, a cloud and tracks into the features of primitives. It has nothing to learn."""

    knots: Tensor
    offsets: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("knots", torch.tensor(layout.KNOTS), persistent=False)
        self.register_buffer("offsets", torch.tensor(layout.OFFSETS), persistent=False)
        # TorchScript reads no global numbers, so the constants of both modules are kept here by name.
        constants = vars(primitives) | vars(layout)
        self.k = {name: float(value) for name, value in constants.items() if isinstance(value, int | float)}
        self.bands, self.sight_shares = list(layout.BANDS), list(layout.SIGHT_SHARES)

    def situation_of(self, state: Tensor) -> Situation:
        """Scale a whole state to library units."""
        k, numbers = self.k, torch.jit.annotate(list[float], state[:15].double().tolist())
        size_m, unit_s = numbers[9] / k["REACH"], numbers[10] / k["DURATION"]
        rate_hz, goal, velocity = numbers[12] / unit_s, state[6:9] / size_m, state[0:3] * (unit_s / size_m)
        stopped, speed_mps = (numbers[14] + k["BEFORE_STOP_S"]) * rate_hz, float(velocity.norm()) * size_m * rate_hz
        required_m = k["REQUIRED_M"] + numbers[11] + k["REQUIRED_PER_MPS"] * (speed_mps - 4.0)
        return Situation(
            velocity,
            state[3:6] * (unit_s**2 / size_m),
            goal,
            size_m,
            unit_s,
            rate_hz,
            k["TOP_SPEED"] * min(max(float(goal.norm()) / k["SLOWING"], k["SLOWEST_SHARE"]), 1.0),
            max(stopped / k["SHORTEST"], 1.0),
            stopped,
            required_m + k["REQUIRED_PER_LAG_MPS"] * max(numbers[13] - k["PAPERS_LAG_S"], 0.0),
            numbers[13],
            state[15:],
        )

    def changes_of(self, situation: Situation, rows: Tensor) -> Changes:
        """The primitives that rows (k, 6) stand for."""
        velocity, acceleration = situation.velocity, situation.acceleration
        T = rows[:, 3:4] + self.k["SHORTEST"] * (situation.stretch - 1)
        x, y, z = (velocity + T / 2 * acceleration).unbind(1)
        x = x.clamp(min=0) + self.k["SETTING_OFF"] * max(1 - float(velocity.norm()), 0.02)
        azimuth, elevation = torch.atan2(y, x) + rows[:, 0], torch.atan2(z, torch.hypot(x, y)) + rows[:, 1]
        heading = torch.stack([elevation.cos() * azimuth.cos(), elevation.cos() * azimuth.sin(), elevation.sin()], 1)
        aim = rows[:, 2:3] * situation.top_speed * heading
        cubic = (aim - velocity) / T**2 - 2 / (3 * T) * acceleration
        quartic = (velocity - aim) / (2 * T**3) + acceleration / (4 * T**2)
        return Changes(cubic.unsqueeze(1), quartic.unsqueeze(1), aim.unsqueeze(1), T)

    def ray_table(self, situation: Situation, points: Tensor) -> Tensor:
        """(bands, 1, rows, columns): as `geometry.ray_table`."""
        k, tables = self.k, torch.jit.annotate(list[Tensor], [])
        within = (situation.required_m + k["ROOM_M"]) / situation.size_m
        y_slopes = torch.linspace(-k["HALF_WIDTH"], k["HALF_WIDTH"], int(k["COLUMNS"]), device=points.device)
        z_slopes = torch.linspace(-k["HALF_HEIGHT"], k["HALF_HEIGHT"], int(k["ROWS"]), device=points.device)
        for band in range(len(self.bands) - 1):
            inside = points[(points[:, 0] >= self.bands[band]) & (points[:, 0] < self.bands[band + 1])]
            x, y, z = torch.cat([inside, torch.tensor([[0.0, 1e3, 0.0]]).to(points)]).unbind(1)
            aside, above = (y - y_slopes.unsqueeze(1) * x).square(), (z - z_slopes.unsqueeze(1) * x).square()
            tables.append((aside + above.unsqueeze(1)).amin(2))
        return torch.stack(tables).clamp(max=within**2).sqrt().unsqueeze(1)

    def forward(self, situation: Situation, points: Tensor, table: Tensor, tracks: Tensor, rows: Tensor) -> Tensor:
        """(k, FEATURES), from points in library units."""
        k, changes, size_m = self.k, self.changes_of(situation, rows), situation.size_m
        checked = (k["CHECKED_SHARE"] * changes.duration).clamp(min=situation.stopped)
        to_goal = max(float(situation.goal.norm()) / k["TOP_SPEED"], situation.stopped)
        times = torch.minimum(situation.stretch**0.5 * self.knots, checked.clamp(min=to_goal))
        path = positions_at(situation, changes, torch.cat([0 * checked, times], 1))
        t = torch.minimum(times, changes.duration).unsqueeze(2)
        pulls = (situation.acceleration + 6 * t * (changes.cubic + 2 * t * changes.quartic)).norm(2, 2)
        peaks = pulls.clamp(min=float(situation.acceleration.norm())).cummax(1)[0]
        within = (situation.required_m + k["ROOM_M"]) / size_m
        nearest = [clearances(points, path[:, i], path[:, i + 1], within) for i in range(times.shape[1])]
        error_m = k["PER_SQUARED_LAG"] * situation.lag_s**2 * size_m * situation.rate_hz**2
        slacks_m = size_m * torch.stack(nearest, 1) - situation.required_m - error_m * peaks
        is_checked = torch.cat([0 * checked, times[:, :-1]], 1) < checked - 1e-3
        least_m = slacks_m.masked_fill(~is_checked, k["ROOM_M"]).amin(1, keepdim=True)
        stop_times = 0 * checked + situation.stopped * torch.tensor(self.sight_shares).to(checked)
        stops = positions_at(situation, changes, stop_times)
        cones = self._free_cones(points, stops.flatten(0, 1)).view(stop_times.shape)
        sights = torch.cat([k["SIGHT_SCALE_M"] * (cones - k["USUAL_SIGHT"]), self._seen_shares(situation, stops)], 1)
        beside_m = size_m * self._beside(situation, changes, table) - situation.required_m
        lengths_m = torch.cat([slacks_m, least_m, sights, beside_m, self._gaps_m(situation, changes, tracks) / 2], 1)
        squashed = lengths_m / (k["SLACK_SCALE_M"] + lengths_m.abs())
        shared = self._of_the_situation(situation).expand(rows.shape[0], -1)
        return torch.cat([squashed, self._of_the_motion(situation, changes, peaks[:, -1]), shared], 1)

    def _free_cones(self, points: Tensor, places: Tensor) -> Tensor:
        widest, lengths = self.k["WIDEST_SIGHT"], places.norm(2, 1, True).clamp(min=1e-3)
        ranges = points.norm(2, 1)
        is_near = (points[:, 0] >= 0) & (ranges < (1 + widest) * lengths.max())
        along = (places / lengths) @ points[is_near].T
        cosines = (along / ranges[is_near].clamp(min=1e-9)).masked_fill_(along >= lengths, 0.0)
        cosines = torch.cat([cosines, 0 * lengths + (1 + widest**2) ** -0.5], 1).amax(1)
        return (cosines**-2 - 1).clamp(min=0).sqrt()

    def _seen_shares(self, situation: Situation, stops: Tensor) -> Tensor:
        k, slopes = self.k, stops[..., 1:] / stops[..., :1].clamp(min=1e-3)
        table = situation.seen_m.view(1, 1, int(k["SEEN_ROWS"]), int(k["SEEN_COLUMNS"]))
        reached_m = _read(table, slopes.unsqueeze(0), k["SEEN_HALF_WIDTH"], k["SEEN_HALF_HEIGHT"])[0]
        return (reached_m / (situation.size_m * stops.norm(2, 2)).clamp(min=1e-3) - 1).clamp(max=k["SEEN_ROOM"])

    def _beside(self, situation: Situation, changes: Changes, table: Tensor) -> Tensor:
        k, end, edges = self.k, positions_at(situation, changes, changes.duration), torch.tensor(self.bands).to(table)
        depths = ((edges[1:] + edges[:-1]) / 2).view(-1, 1, 1, 1)
        onward = changes.aim / torch.maximum(changes.aim[..., :1], k["LEAST_FORWARD"] * changes.aim.norm(2, 2, True))
        slopes = (end[..., 1:] + (depths - end[..., :1]) * onward[..., 1:] + self.offsets) / depths
        return _read(table, slopes, k["HALF_WIDTH"], k["HALF_HEIGHT"]).transpose(0, 1).flatten(1)

    def _gaps_m(self, situation: Situation, changes: Changes, tracks: Tensor) -> Tensor:
        times, tracks = situation.stretch**0.5 * self.knots, tracks[tracks[:, 0] > 0]
        places_m = situation.size_m * positions_at(situation, changes, times + 0 * changes.duration)
        offsets = places_m.unsqueeze(2) - (tracks[:, 1:4] + (times * situation.unit_s).view(-1, 1, 1) * tracks[:, 4:7])
        gaps_m = torch.maximum(offsets[..., :2].norm(2, 3) - tracks[:, 7], offsets[..., 2].abs() - tracks[:, 8])
        gaps_m = torch.cat([gaps_m - situation.required_m, 0 * places_m[..., :1] + self.k["TRACK_ROOM_M"]], 2).amin(2)
        return torch.minimum(gaps_m[:, 0::2], gaps_m[:, 1::2])

    def _of_the_motion(self, situation: Situation, changes: Changes, peaks: Tensor) -> Tensor:
        goal, top, to_mps2 = situation.goal, self.k["TOP_SPEED"], situation.size_m * situation.rate_hz**2
        cubic, quartic, aim, T = changes.cubic[:, 0], changes.quartic[:, 0], changes.aim[:, 0], changes.duration
        jerks = T * (36 * cubic**2 + T * (144 * cubic * quartic + 192 * T * quartic**2))
        time = min(situation.stretch**0.5, float(goal.norm()) / top)
        place, stop = positions_at(situation, changes, 0 * T + torch.tensor([time, situation.stopped]).to(T)).unbind(1)
        off_goal, stop = _unit(aim) - _unit(goal - place), _unit(stop)
        columns = [
            (jerks.sum(1) / 20).log1p() / 2,
            peaks * (to_mps2 / 6),
            cubic.norm(2, 1) * (to_mps2 * situation.rate_hz / 5),
            aim.norm(2, 1) / top,
            time * top - goal.norm() + (goal - place).norm(2, 1),
            2 * off_goal.norm(2, 1),
            3 * off_goal.square().sum(1),
            2 * off_goal[:, 1],
            3 * off_goal[:, 2],
            3 * off_goal[:, 2].abs(),
            (jerks[:, 2] / 10).log1p() / 2,
            T[:, 0],
            2 * stop[:, 1],
            3 * stop[:, 2],
        ]
        return torch.stack(columns, 1)

    def _of_the_situation(self, situation: Situation) -> Tensor:
        numbers = [
            float(situation.velocity.norm()) / self.k["TOP_SPEED"],
            min(float(situation.goal.norm()) / 10, 1.0),
            float(torch.tensor(situation.size_m).log()),
            3 * situation.required_m - 1,
            10 * situation.lag_s - 1,
            situation.stopped,
            float(situation.acceleration[0]) / 5,
            situation.rate_hz - 1,
        ]
        return torch.tensor(numbers).to(situation.goal)
