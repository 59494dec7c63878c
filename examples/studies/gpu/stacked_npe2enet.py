"""Trains many Npe2eNets at once, each with its own noise and pre-processing, on a dataset that stays on the GPU.

Max-pooling sends gradient to one point for each channel. Those points are found without gradients, and the network
then runs on them alone, which gives the output and the gradient of the whole cloud.
"""

from collections.abc import Sequence

import numpy as np
import torch
from graphed_training import DEVICE, HAS_GPU, GraphedStep, provenance
from torch import Tensor, nn
from torch.nn import functional

from nprim_models.core.geometry import Array
from nprim_models.planners.demonstrator import STORED_POINTS
from nprim_models.planners.network_inputs import PADDING_M, network_state
from nprim_models.policies.npe2enet.network import Npe2eNet
from nprim_models.training.batches import blocks, load, split_episodes
from nprim_models.training.dataset import DatasetIndex
from nprim_models.training.npe2enet import Npe2eNetTask, Npe2eSettings

if HAS_GPU:
    from critical_points import critical_points
else:

    def critical_points(per_point: nn.Module, points: Tensor, lengths: Tensor) -> Tensor:
        """The plain version of the kernel."""
        with torch.no_grad():
            return per_point(points).argmax(dim=1)


WIDTH = STORED_POINTS + 64  # slots for a cloud: any stored one, and one block of the kernel for its padding
VALIDATION_SAMPLES = 32_768  # of the held-out ones, after each epoch
_AUGMENTATION = ("points", "thinning_probability", "thinning_min_share", "state_noise", "point_noise")


class StackedLinear(nn.Module):
    """Several linear layers. Each takes an equal share of the input's rows, in order."""

    def __init__(self, layers: Sequence[nn.Module]) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.stack([layer.weight.detach() for layer in layers]))
        self.bias = nn.Parameter(torch.stack([layer.bias.detach() for layer in layers]))

    def forward(self, inputs: Tensor) -> Tensor:
        rows = inputs.reshape(len(self.weight), -1, inputs.shape[-1])
        if rows.shape[-1] == 3:  # written out, the compiler fuses this thin product with its neighbours
            products = sum(rows[..., axis, None] * self.weight[:, None, :, axis] for axis in range(3))
        else:
            products = rows @ self.weight.mT
        return (products + self.bias[:, None]).reshape(*inputs.shape[:-1], -1)


def stacked(networks: Sequence[Npe2eNet]) -> Npe2eNet:
    """One network that computes them all, each on its own share of the batch."""
    stack = Npe2eNet()
    for name, layer in networks[0].named_modules():
        if isinstance(layer, nn.Linear):
            stack.set_submodule(name, StackedLinear([network.get_submodule(name) for network in networks]))
        elif isinstance(layer, nn.ReLU):
            stack.set_submodule(name, nn.ReLU())  # in place, it would make autograd copy each reshaped output
    return stack.to(DEVICE)


def errors(stack: Npe2eNet, points: Tensor, winners: Tensor, states: Tensor, targets: Tensor) -> Tensor:
    """Each network's mean squared error."""
    predicted = stack(points.gather(1, winners[..., None].expand(-1, -1, 3)), states)
    return functional.mse_loss(predicted, targets, reduction="none").view(len(stack.head[0].bias), -1).mean(1)


def augmentation_table(settings: Sequence[Npe2eSettings]) -> Tensor:
    """(5, networks, 1): the settings in which the networks may differ."""
    values = [[[getattr(one, key)] for one in settings] for key in _AUGMENTATION]
    return torch.tensor(values, dtype=torch.float32, device=DEVICE)


class ResidentSamples:
    """The samples of some flights, on the GPU. The points of each cloud are shuffled once, as they are loaded."""

    def __init__(self, dataset: DatasetIndex, episodes: Array) -> None:
        parts = []
        for block in blocks(dataset, np.random.default_rng(0)):
            samples = load(block, episodes)
            states = network_state(samples.velocity, samples.acceleration, samples.direction)
            targets = samples.coefficients[:, :3].reshape(-1, 9)
            arrays = np.concatenate(samples.clouds), np.array([len(cloud) for cloud in samples.clouds]), states, targets
            points, counts, *rest = (torch.from_numpy(array).to(DEVICE) for array in arrays)
            keys = torch.repeat_interleave(counts) + torch.rand(len(points), dtype=torch.float64, device=DEVICE)
            parts.append((points[keys.argsort()], counts, *rest))
        self.points, self.counts, self.states, self.targets = map(torch.cat, zip(*parts, strict=True))
        self.starts = (self.counts.cumsum(0) - self.counts).clamp(max=len(self.points) - 1)  # the last may be empty

    def shuffled_rows(self, networks: int, batch: int) -> Tensor:
        """(batches, networks, batch): each network's own order of the samples, in whole batches."""
        count = len(self.counts)
        orders = torch.stack([torch.randperm(count, device=DEVICE)[: count // batch * batch] for _ in range(networks)])
        return orders.unflatten(1, (-1, batch)).transpose(0, 1).contiguous()

    def draw(self, rows: Tensor, augmentation: Tensor) -> tuple[Tensor, ...]:
        """The points, their lengths, the states and the targets, thinned and perturbed as `Npe2eNetTask` does."""
        size, probability, min_share, state_noise, point_noise = augmentation
        counts, states = self.counts[rows], self.states[rows]
        chance, share, offset = torch.rand((3, *rows.shape), device=rows.device)
        share = torch.where(chance < probability, min_share + (1 - min_share) * share, 1.0)
        kept = torch.minimum((share * counts).round(), size).int()
        # A run of a shuffled cloud, from a random offset, is a random subset of it.
        slots = torch.arange(WIDTH, device=rows.device, dtype=torch.int32)
        within = ((offset * counts).int()[..., None] + slots) % counts.clamp(min=1).int()[..., None]
        points = self.points[self.starts[rows][..., None] + within].float()
        points = points * (1 + point_noise[..., None, None] * torch.randn_like(points))
        # A full cloud has no padding, so its spare slots repeat its first point, which moves no maximum.
        is_padded = kept < size
        filler = torch.where(is_padded[..., None, None], PADDING_M, points[:, :, :1])
        points = torch.where((slots < kept[..., None])[..., None], points, filler)
        states = states * (1 + state_noise[..., None] * torch.randn_like(states))
        return tuple(part.flatten(0, 1) for part in (points, kept + is_padded, states, self.targets[rows]))


def train(dataset: DatasetIndex, settings: Sequence[Npe2eSettings]) -> list[bytes]:
    """A policy file for each of the settings, from its best epoch. The optimiser and the split are the first one's."""
    shared, tasks = settings[0], []
    for one in settings:
        torch.manual_seed(one.seed)
        tasks.append(Npe2eNetTask(one))
    stack, augmentation = stacked([task.network for task in tasks]), augmentation_table(settings)
    clean = torch.cat([augmentation[:1], torch.zeros_like(augmentation[1:])])
    split = split_episodes(dataset, shared.validation_share, shared.seed)
    training, validation = (ResidentSamples(dataset, episodes) for episodes in split)
    held_out = validation.shuffled_rows(len(tasks), shared.batch)[: VALIDATION_SAMPLES // shared.batch]
    draw, errors_of = (torch.compile(one, dynamic=False) if HAS_GPU else one for one in (ResidentSamples.draw, errors))

    def losses(samples: ResidentSamples, rows: Tensor, table: Tensor) -> Tensor:
        points, lengths, states, targets = draw(samples, rows, table)
        return errors_of(stack, points, critical_points(stack.per_point, points, lengths), states, targets)

    batches = training.shuffled_rows(len(tasks), shared.batch)
    step = GraphedStep(stack, lambda rows: losses(training, rows, augmentation).sum(), [batches[0]], shared)
    histories: list[list[float]] = [[] for _ in tasks]
    for epoch in range(shared.epochs):
        step.begin_epoch(epoch)
        for rows in training.shuffled_rows(len(tasks), shared.batch):
            step([rows])
        latest = torch.stack([losses(validation, rows, clean).detach() for rows in held_out]).mean(0).tolist()
        for index, (task, history) in enumerate(zip(tasks, histories, strict=True)):
            history.append(latest[index])
            if history[-1] == min(history):
                task.network.load_state_dict({name: value[index] for name, value in stack.state_dict().items()})
        print(f"epoch {epoch + 1}: validation losses {np.round(latest, 4).tolist()}", flush=True)
    source = {"samples": dataset.samples, "shards": len(dataset.shards), **dataset.config}
    return [
        task.export(task.network, dataset.config, provenance(one, source, history, len(batches) * shared.batch))
        for task, one, history in zip(tasks, settings, histories, strict=True)
    ]
