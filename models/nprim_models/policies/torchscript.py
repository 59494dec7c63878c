"""Reading, running and writing TorchScript."""

import io
import warnings
import zipfile
from typing import Any

import torch

from nprim_models.core.geometry import Array
from nprim_models.errors import InputError

warnings.filterwarnings("ignore", message=r"`torch\.jit\.\w+` is deprecated")  # it is what a Jetson's LibTorch loads


def load_module(content: bytes, name: str) -> Any:
    """The module in a TorchScript file, on the CPU and in evaluation mode. `name` is for error messages."""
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
    with torch.inference_mode():
        return module(*map(torch.from_numpy, inputs)).numpy()


def save_module(module: torch.jit.ScriptModule) -> bytes:
    """A module's file, without the debug records, which hold paths of this machine."""
    saved, stripped = io.BytesIO(), io.BytesIO()
    torch.jit.save(module, saved)
    with zipfile.ZipFile(saved) as source, zipfile.ZipFile(stripped, "w") as target:
        for entry in source.infolist():
            if not entry.filename.endswith(".debug_pkl"):
                target.writestr(zipfile.ZipInfo(entry.filename), source.read(entry))
    return stripped.getvalue()
