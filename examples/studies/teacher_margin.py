"""Shows how the teacher's margin sets the length of Npe2eNet's path: python examples/studies/teacher_margin.py DIR

For each teacher it flies the teacher itself, collects a dataset, fine-tunes the shipped `npe2enet` on that, and
benchmarks the result. With the defaults, a teacher takes about five minutes on one core.
"""

from pathlib import Path
from typing import Annotated

import numpy as np
import torch
import typer

import nprim
from nprim_models.planners.demonstrator import Demonstrator
from nprim_models.planners.protocol import Briefing
from nprim_models.policies.shipped import SHIPPED_POLICIES
from nprim_models.primitives.library import Expert
from nprim_models.scan import Sensor
from nprim_models.training.npe2enet import Npe2eNetTask, Npe2eSettings
from nprim_models.training.task import TrainingData

TEACHERS = {
    "wide": Expert(comfort_m=0.8, comfort_weight=80),  # the default of `nprim collect --pilot expert`
    "medium": Expert(comfort_m=0.8, comfort_weight=20),
    "narrow": Expert(comfort_m=0.6, comfort_weight=20),  # that of the planner `expert`
    "paper": Expert(comfort_weight=0),
}
TEACHER_FLIGHTS = 100
POLICY_FLIGHTS = 300


class FineTuning(Npe2eSettings):
    """The paper's recipe, started from a shipped policy's weights."""

    initial_policy: str = "npe2enet"

    def build_task(self, data: TrainingData) -> Npe2eNetTask:
        task = super().build_task(data)
        task.network.load_state_dict(torch.jit.load(SHIPPED_POLICIES[self.initial_policy]).state_dict())
        return task


FINE_TUNING = FineTuning(learning_rate=5e-4, anneal_share=1.0, validation_share=0.03)


def teacher_lengths_m(expert: Expert) -> list[float]:
    """The lengths of the teacher's own successful flights through `dense`."""

    class Teacher(Demonstrator):
        def __init__(self, briefing: Briefing) -> None:
            super().__init__(briefing, expert, Sensor(), np.random.default_rng(0))

    flights = (nprim.fly(Teacher, "dense", seed=seed) for seed in range(TEACHER_FLIGHTS))
    return [flight.length_m for flight in flights if flight.outcome == "success"]


def main(
    out: Path,
    teacher: Annotated[list[str] | None, typer.Option(help=f"Only these, of {', '.join(TEACHERS)}.")] = None,
    samples: int = 100_000,
    epochs: int = 3,
    workers: int = 1,
) -> None:
    policies = []
    for name in teacher or TEACHERS:
        lengths_m = teacher_lengths_m(TEACHERS[name])
        print(f"The {name} teacher crosses {len(lengths_m)} of {TEACHER_FLIGHTS}, in {np.mean(lengths_m):.2f} m.")
        dataset = nprim.collect(out / name, samples=samples, pilot="expert", expert=TEACHERS[name], workers=workers)
        policies.append(nprim.train(dataset, out / f"{name}.pt", recipe="teacher_margin:FINE_TUNING", epochs=epochs))
    nprim.bench(out=out / "bench", planners=policies, guard="check", episodes=POLICY_FLIGHTS, workers=workers)


if __name__ == "__main__":
    typer.run(main)
