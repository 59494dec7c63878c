"""Reading, running and writing TorchScript. torch is imported on first use, since not every flight needs it."""

import io
import sys
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from nprim_models.core.geometry import Array
from nprim_models.errors import InputError

warnings.filterwarnings("ignore", message=r"`torch\.jit\.\w+` is deprecated")  # it is what a Jetson's LibTorch loads


def load_module(content: bytes, name: str) -> Any:
    """The module in a TorchScript file, on the CPU and in evaluation mode. `name` is for error messages."""
    import torch

    advice = "`nprim train` and `nprim.export_policy` write one"
    try:
        if damaged := zipfile.ZipFile(io.BytesIO(content)).testzip():  # torch does not verify the checksums
            raise InputError(f"{name} is damaged: the checksum of {damaged} is wrong")
        return torch.jit.load(io.BytesIO(content), map_location="cpu").eval()
    except zipfile.BadZipFile:
        raise InputError(f"{name} is not a whole TorchScript file; {advice}") from None
    except RuntimeError:
        problem = f"is not a TorchScript file that torch {torch.__version__} can load"
        raise InputError(f"{name} {problem}; {advice}") from None


def run_module(module: Any, *inputs: Array) -> Array:
    """Call a module with NumPy arrays."""
    import torch

    with torch.inference_mode():
        return module(*map(torch.from_numpy, inputs)).numpy()


def save_module(module: Any) -> bytes:
    """A module's file, without the debug records, which hold paths of this machine."""
    import torch

    saved, stripped = io.BytesIO(), io.BytesIO()
    torch.jit.save(module, saved)
    with zipfile.ZipFile(saved) as source, zipfile.ZipFile(stripped, "w") as target:
        for entry in source.infolist():
            if not entry.filename.endswith(".debug_pkl"):
                target.writestr(zipfile.ZipInfo(entry.filename), source.read(entry))
    return stripped.getvalue()


@contextmanager
def one_thread() -> Iterator[None]:
    """Hold torch, if it is loaded, to one thread as a worker is: with more, its sums round differently."""
    if (torch := sys.modules.get("torch")) is None:
        yield
        return
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(before)
