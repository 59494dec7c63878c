"""`nprim train`: trains a network on a dataset, and writes it as a policy file."""

from collections.abc import Iterator, Sequence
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
from nprim_models.training.task import TrainingSettings
from nprim_models.training.trainer import Trainer
from nprim_orchestrator.campaigns.progress import progress_bar
from nprim_orchestrator.stores.folder import claim
from nprim_sim_workers.jobs.tasks import training_scene


def train(
    folders: Sequence[Path], recipe: str, settings: TrainingSettings, out: Path, threads: int, metrics: Metrics
) -> None:
    """Train on the datasets in `folders`, or resume, and write the best epoch to `out`. `recipe` is only printed."""
    if out.suffix != ".pt" or out.is_dir():
        raise InputError(f"--out must be a file whose name ends in .pt, and {out} is not")
    dataset = DatasetIndex.open_all(folders)
    checkpoint = out.with_name(out.name + ".checkpoint")
    with claim(out.with_name(f".{out.name}.lock"), out), _torch_set_up(threads):
        trainer = Trainer(dataset, settings, checkpoint, partial(training_scene, dataset.config))
        if _is_trained(out, settings, trainer):
            print(f"{out} is already trained on this dataset with this recipe.")
            return
        print(f"Training {recipe} on {dataset.samples:,} samples, on the {trainer.device.type}.", flush=True)
        if not settings.uses_teacher and any(one.config["sensor"] != dataset.config["sensor"] for one in dataset.parts):
            print(f"The datasets have different sensors. The policy is exported for that of {dataset.folder}.")
        with progress_bar("epochs", settings.epochs, trainer.progress.epoch) as bar:
            while not trainer.finished:
                for step in trainer.run_epoch():
                    bar.show(step.epochs_done)
                    metrics.note_progress()
                    metrics.train_samples.inc(step.samples)
                    metrics.train_epochs.set(step.epochs_done)
                    metrics.train_loss.labels("training").set(step.loss)
                    metrics.train_learning_rate.set(step.learning_rate)
                epoch, loss = trainer.progress.epoch, trainer.progress.validation_losses[-1]
                bar.show(epoch)
                metrics.train_epochs.set(epoch)
                metrics.train_loss.labels("validation").set(loss)
                print(f"epoch {epoch}: validation loss {loss:.5f}", flush=True)
                write_whole(out, trainer.export())  # the best so far can be flown while training goes on
        write_whole(out, trainer.export())
        checkpoint.unlink()
    print(f"Wrote {out}, from epoch {trainer.progress.best_epoch}.")


@contextmanager
def _torch_set_up(threads: int) -> Iterator[None]:
    """Set torch's global state for training, and give the calling program its own back afterwards."""
    threads_before = torch.get_num_threads()
    torch.set_num_threads(threads)
    torch.set_flush_denormal(True)  # denormal numbers slow a CPU down many times over
    try:
        with torch.random.fork_rng(devices=range(torch.cuda.device_count())[:1]):
            yield
    finally:
        torch.set_flush_denormal(False)
        torch.set_num_threads(threads_before)


def _is_trained(out: Path, settings: TrainingSettings, trainer: Trainer) -> bool:
    """Whether `out` is the finished result of this very run. Any other file in its place is refused."""
    if not out.exists():
        return False
    advice = "delete it, or choose another --out"
    try:
        provenance = Policy(read_policy_file(out), str(out)).metadata.provenance
    except InputError:
        raise InputError(f"{out} exists and is not a policy; {advice}") from None
    defaults = {"recipe": type(settings)().model_dump(mode="json")}  # for any key that was added since
    if changes := differences(filled({key: provenance.get(key) for key in trainer.inputs}, defaults), trainer.inputs):
        raise InputError(f"{out} is from another run ({changes[0]}); {advice}")
    return bool(provenance["finished"])
