"""Your own network, from a dataset to a guarded benchmark and SITL: python examples/own_network.py runs/own"""

import sys
from pathlib import Path

from torch import nn

import nprim


class ClearanceNet(nn.Module):
    """Predicts each primitive's clearance from a range image, and flies a clear one that heads for the goal."""

    def __init__(self, end_states, width):
        super().__init__()
        self.register_buffer("end_states", end_states)
        self.image = nn.Conv2d(1, width, 4, stride=2, padding=1)  # from 14 x 20 pixels to the 7 x 10 primitives
        self.motion = nn.Linear(4, width * len(end_states))  # the speed and the acceleration bend each primitive
        convolutions = [nn.Conv2d(width, outputs, 3, padding=1) for outputs in (width, width, 1)]
        self.head = nn.Sequential(*(layer for convolution in convolutions for layer in (nn.ReLU(), convolution)))

    def clearance_m(self, image, state):
        features = self.image(1 - image[:, None])
        features = features + 0.1 * self.motion(state[:, :4] / 4).view_as(features)
        return self.head(features).flatten(1).flip(1)  # pixels start at the top left, primitives at the bottom right

    def forward(self, image, state):
        alignment = state[:, 4:] @ self.end_states.T  # of each primitive with the direction to the goal
        return self.end_states[(alignment + self.clearance_m(image, state).clamp(max=1.0)).argmax(dim=1)]


class ClearanceRecipe(nprim.Recipe):
    input, input_shape, output = "range_image", (14, 20), "end_state"
    epochs, learning_rate, batch, width = 8, 5e-3, 64, 32

    def model(self):
        return ClearanceNet(self.end_states, self.width)

    def loss(self, model, batch):
        return nn.functional.mse_loss(model.clearance_m(batch["range_image"], batch["state"]), batch["clearance_m"])


def main(out, samples=50_000, episodes=30):
    data = nprim.collect(out / "data", samples=samples, pilot="expert", workers=1)
    policy = nprim.train(data, out / "policy.pt", recipe=ClearanceRecipe)
    sweep = {"guard": ["off", "full"]}
    bench = nprim.bench(out=out / "bench", planners=policy, episodes=episodes, worlds="tuning", sweep=sweep, workers=1)
    print(nprim.load_results(bench).groupby("guard").outcome.value_counts())
    sitl = nprim.sitl(policy, out=out / "sitl", worlds="tuning")
    print(nprim.load_results(sitl)[["outcome", "time_s"]])


if __name__ == "__main__":
    main(Path(sys.argv[1]))
