"""The faults `policy-raises` and `policy-nan`, which are put inside the policy file."""

import io
import math
from pathlib import Path

import torch

from nprim_flight.navigation.navigator import Navigation
from nprim_models.primitives.library import Library
from nprim_sim_workers.jobs.sitl_settings import Injection
from nprim_sim_workers.sitl.injection import AFTER_M, AT_SPEED_SHARE


class _FailingPolicy(torch.nn.Module):
    """A policy that passes its self-test, and fails at speed between two distances from the goal."""

    def __init__(self, sound: torch.jit.ScriptModule, raises: bool, goal_m: float) -> None:
        super().__init__()
        self.sound, self.raises, self.goal_m = sound, raises, goal_m
        self.settings, self.example = sound.settings, sound.example
        self.fast_plans, self.sound_plans = 0, round(AFTER_M / Navigation().replan_m)
        self.speed_mps = AT_SPEED_SHARE * Library().cruise_mps  # to which a state is scaled

    def forward(self, points: torch.Tensor, state: torch.Tensor, tracks: torch.Tensor | None = None) -> torch.Tensor:
        output = self.sound(points, state)  # not every policy takes tracks, and this one is about to fail
        if float(state.flatten()[0]) > self.speed_mps and self._is_far_from_start(state):
            if self.raises:
                raise RuntimeError("an injected failure")
            return output * math.nan
        return output

    def _is_far_from_start(self, state: torch.Tensor) -> bool:
        if state.dim() == 1:
            return self.goal_m - 15.0 < float(state[6:9].norm()) < self.goal_m
        self.fast_plans += 1  # a custom network's state gives no distance to the goal, so its plans are counted
        return self.fast_plans > self.sound_plans


def write_failing_policy(content: bytes, fault: Injection, course_m: float, path: Path) -> None:
    """Write a copy of the policy that has this fault, on a course of this length."""
    failing = _FailingPolicy(torch.jit.load(io.BytesIO(content)), fault == "policy-raises", course_m - AFTER_M)
    torch.jit.save(torch.jit.script(failing), path)
