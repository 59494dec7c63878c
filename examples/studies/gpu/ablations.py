"""Trains and flies the paper's twelve ablations of Npe2eNet: python examples/studies/gpu/ablations.py DIR

The defaults are the paper's size, and want a GPU.
"""

import shutil
from pathlib import Path

import stacked_npe2enet
import torch
import typer

import nprim
from nprim_models.core.files import write_whole
from nprim_models.training.dataset import DatasetIndex
from nprim_models.training.npe2enet import Npe2eSettings

TEACHER = {"comfort_m": 0.6, "comfort_weight": 20.0}  # whose student flies nearest to the paper's: docs/method.md
COLUMNS = ("state_noise", "point_noise", "thinning_probability", "thinning_min_share", "points")
ABLATIONS = {
    "A0": (0.00, 0.00, 0.0, 1.0, 666),
    "A1": (0.03, 0.03, 0.0, 1.0, 666),
    "A2": (0.03, 0.04, 0.0, 1.0, 666),
    "A3": (0.04, 0.04, 0.0, 1.0, 666),
    "A4": (0.06, 0.06, 0.0, 1.0, 666),
    "B1": (0.03, 0.04, 0.3, 0.7, 666),
    "B2": (0.03, 0.04, 0.6, 0.5, 666),
    "B3": (0.03, 0.04, 0.6, 0.3, 666),
    "B4": (0.03, 0.04, 0.9, 0.1, 666),
    "points333": (0.03, 0.04, 0.6, 0.5, 333),
    "points1024": (0.03, 0.04, 0.6, 0.5, 1024),
    "points2048": (0.03, 0.04, 0.6, 0.5, 2048),
}


def main(
    out: Path, samples: int = 1_000_000, epochs: int = 180, flights: int = 250, workers: int | None = None
) -> None:
    torch.backends.cuda.matmul.allow_tf32 = True
    folder = nprim.collect(out / "dataset", samples=samples, pilot="expert", expert=TEACHER, workers=workers)
    dataset = DatasetIndex.open(folder)
    schedule = {"epochs": epochs, "anneal_share": 1.0, "patience": epochs}  # the falling half of the paper's cosine
    settings = [Npe2eSettings(**dict(zip(COLUMNS, row, strict=True)), **schedule) for row in ABLATIONS.values()]
    for name, content in zip(ABLATIONS, stacked_npe2enet.train(dataset, settings), strict=True):
        write_whole(out / f"{name}.pt", content)
    campaign = shutil.copy(Path(__file__).with_suffix(".toml"), out)
    nprim.bench(campaign, out=out / "bench", episodes=flights, workers=workers)


if __name__ == "__main__":
    typer.run(main)
