"""Train a planner with Stable-Baselines3's PPO, then benchmark it. Usage: reinforcement_learning.py DIR [STEPS]"""

import sys
from pathlib import Path

import gymnasium
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env

import nprim

out, steps = Path(sys.argv[1]), int(sys.argv[2]) if len(sys.argv) > 2 else 60_000
torch.set_num_threads(1)  # the network is too small to gain from more


def make_env():
    return gymnasium.make("nprim:Flight-v0", scenario="dense", input_shape=(4, 12))


agent = PPO(
    "MultiInputPolicy",
    make_vec_env(make_env, n_envs=4),
    n_steps=256,
    learning_rate=1e-3,
    gamma=0.95,  # twenty replans, or 10 m: a little farther than the sensor sees
    policy_kwargs={"log_std_init": -1.5},
    seed=0,
    device="cpu",
)
agent.learn(steps)


class Actor(torch.nn.Module):
    """The agent's mean action, as a function of the two tensors that `export_policy` passes."""

    def __init__(self, policy):
        super().__init__()
        self.hidden, self.action = policy.mlp_extractor.policy_net, policy.action_net

    def forward(self, range_image, state):
        features = torch.cat([range_image.flatten(1), state], dim=1)
        return self.action(self.hidden(features)).clamp(-1, 1)


policy = nprim.export_policy(
    Actor(agent.policy), out / "ppo.pt", input="range_image", input_shape=(4, 12), output="end_state"
)
nprim.bench(planners=[policy, "straight"], episodes=20, sweep={"guard": ["off", "full"]}, workers=1, out=out / "bench")
