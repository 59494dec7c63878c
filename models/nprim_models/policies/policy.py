"""The policy format: one TorchScript file that carries its own settings."""

import hashlib
import io
import json
import warnings
import zipfile
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
from pydantic import Field

from nprim_models.core.geometry import Array
from nprim_models.core.settings import Settings, parse
from nprim_models.errors import InputError
from nprim_models.policies.fast_path import compiled_network
from nprim_models.primitives.library import Library
from nprim_models.scan import Sensor, SensorKind

VERSION = 1
MAX_BYTES = 256 * 2**20

warnings.filterwarnings("ignore", message=r"`torch\.jit\.\w+` is deprecated")  # it is what a Jetson's LibTorch loads


class Mount(Settings):
    kind: SensorKind
    tilt_deg: tuple[float, float]  # the lowest and the highest


class Example(Settings):
    """An input, and what the network made of it where it was trained."""

    points: list[Any]
    state: list[Any]
    output: list[Any]


class PolicyMetadata(Settings):
    """What is needed to fly a policy, and where it came from."""

    version: int = VERSION
    recipe: Literal["neural-primitive", "npe2enet", "yopo"]
    points: int | None = Field(ge=1)  # how many the network must be given, if that is fixed
    sensor: Sensor
    mounts: tuple[Mount, ...]  # those that it may fly a real aircraft with
    library: Library = Library()  # of the primitives that it stands for
    provenance: dict[str, Any] = Field(default_factory=dict)


def export(network: torch.nn.Module, metadata: PolicyMetadata, points: Array, state: Array) -> bytes:
    """The card becomes the module's `settings` attribute, and the input with its output its `example`, both JSON."""
    with torch.inference_mode():
        output = network.eval()(torch.from_numpy(points), torch.from_numpy(state))
    example = Example(points=points.tolist(), state=state.tolist(), output=output.tolist())
    network.example = example.model_dump_json()  # type: ignore[assignment]
    network.settings = metadata.model_dump_json()  # type: ignore[assignment]
    saved, stripped = io.BytesIO(), io.BytesIO()
    torch.jit.save(torch.jit.script(network), saved)
    with zipfile.ZipFile(saved) as source, zipfile.ZipFile(stripped, "w") as target:
        for entry in source.infolist():
            if not entry.filename.endswith(".debug_pkl"):  # these hold the trainer's file paths
                target.writestr(zipfile.ZipInfo(entry.filename), source.read(entry))
    return stripped.getvalue()


def read_policy_file(path: Path) -> bytes:
    if not path.is_file():
        raise InputError(f"policy file {path} does not exist")
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is over {MAX_BYTES >> 20} MiB, too large for a policy")
    return path.read_bytes()


class Policy:
    def __init__(self, content: bytes, name: str) -> None:
        self.sha256 = hashlib.sha256(content).hexdigest()
        try:
            if damaged := zipfile.ZipFile(io.BytesIO(content)).testzip():  # torch does not verify the checksums
                raise InputError(f"{name} is damaged: the checksum of {damaged} is wrong")
            self._module = torch.jit.load(io.BytesIO(content), map_location="cpu")
        except zipfile.BadZipFile:
            raise InputError(f"{name} is not a whole TorchScript file; `nprim train` writes one") from None
        except RuntimeError:
            problem = f"is not a TorchScript file that torch {torch.__version__} can load"
            raise InputError(f"{name} {problem}; `nprim train` writes one") from None
        if not hasattr(self._module, "settings"):
            raise InputError(f"{name} is TorchScript, but has no `settings`: it did not come from `nprim train`")
        settings = json.loads(self._module.settings)
        if settings.get("version", VERSION) > VERSION:
            raise InputError(f"{name} has policy format {settings['version']}; this release reads up to {VERSION}")
        self.metadata = parse(PolicyMetadata, settings, name)
        self._compiled = compiled_network(self.metadata.recipe, content, self._module)

    @cached_property
    def _frozen(self) -> Any:
        return torch.jit.freeze(self._module.eval())

    @property
    def is_compiled(self) -> bool:
        return self._compiled is not None

    def passes_self_test(self) -> bool:
        """Whether this machine computes what the trainer's did."""
        example = Example.model_validate_json(self._module.example)
        output = self.infer(np.array(example.points, np.float32), np.array(example.state, np.float32))
        return np.allclose(output, example.output, rtol=1e-3, atol=1e-3)

    def infer(self, points: Array, state: Array) -> Array:
        """What `forward` gives, but sooner."""
        return self._compiled(points, state) if self._compiled else _run(self._frozen, points, state)

    def forward(self, points: Array, state: Array) -> Array:
        """The file's own TorchScript."""
        return _run(self._module, points, state)


def _run(module: Any, points: Array, state: Array) -> Array:
    with torch.inference_mode():
        return module(torch.from_numpy(points), torch.from_numpy(state)).numpy()
