"""`nprim train`: a dataset into a policy file."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import torch

from nprim_dashboards.catalogue import Metrics
from nprim_models.core.files import write_whole
from nprim_models.core.settings import differences
from nprim_models.errors import InputError
from nprim_models.policies.policy import Policy, read_policy_file
from nprim_models.training.dataset import DatasetIndex, filled
from nprim_models.training.recipes import Recipe
from nprim_models.training.trainer import Trainer
from nprim_orchestrator.campaigns.progress import progress_bar
from nprim_orchestrator.stores.folder import claim
from nprim_sim_workers.jobs.tasks import training_scene


def train(folder: Path, recipe_name: str, recipe: Recipe, out: Path, threads: int, metrics: Metrics) -> None:
    if out.suffix != ".pt" or out.is_dir():
        raise InputError(f"--out must be a file whose name ends in .pt, and {out} is not")
    dataset = DatasetIndex.open(folder)
    torch.set_num_threads(threads)
    checkpoint = out.with_name(out.name + ".checkpoint")
    with claim(out.with_name(f".{out.name}.lock"), out), _without_denormals():
        trainer = Trainer(dataset, recipe, checkpoint, partial(training_scene, dataset.config))
        if _is_trained(out, recipe, trainer):
            print(f"{out} is already trained on this dataset with this recipe.")
            return
        print(f"Training {recipe_name} on {dataset.samples:,} samples, on the {trainer.device.type}.", flush=True)
        with progress_bar("epochs", recipe.epochs, trainer.position.epoch) as bar:
            while not trainer.finished:
                for step in trainer.run_epoch():
                    bar.show(step.epochs_done)
                    metrics.note_progress()
                    metrics.train_samples.inc(step.samples)
                    metrics.train_epochs.set(step.epochs_done)
                    metrics.train_loss.labels("training").set(step.loss)
                    metrics.train_learning_rate.set(step.learning_rate)
                epoch, loss = trainer.position.epoch, trainer.position.validation_losses[-1]
                bar.show(epoch)
                metrics.train_epochs.set(epoch)
                metrics.train_loss.labels("validation").set(loss)
                print(f"epoch {epoch}: validation loss {loss:.5f}", flush=True)
                write_whole(out, trainer.export())  # the best so far can be flown while training goes on
        write_whole(out, trainer.export())
        checkpoint.unlink()
    print(f"Wrote {out}, from epoch {trainer.position.best_epoch}.")


@contextmanager
def _without_denormals() -> Iterator[None]:
    """They slow a CPU down many times over. The switch is the processor's, so it would reach all later arithmetic."""
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)


def _is_trained(out: Path, recipe: Recipe, trainer: Trainer) -> bool:
    """Whether `out` is the finished result of this very run. Any other file in its place is refused."""
    if not out.exists():
        return False
    advice = "delete it, or choose another --out"
    try:
        provenance = Policy(read_policy_file(out), str(out)).metadata.provenance
    except InputError:
        raise InputError(f"{out} exists and is not a policy; {advice}") from None
    defaults = {"recipe": type(recipe)().model_dump(mode="json")}  # for any key that was added since
    if changes := differences(filled({key: provenance.get(key) for key in trainer.inputs}, defaults), trainer.inputs):
        raise InputError(f"{out} is from another run ({changes[0]}); {advice}")
    return bool(provenance["finished"])
