"""`nprim.export_policy`."""

import os
from importlib.metadata import version
from pathlib import Path

from torch import nn

from nprim_models.core.files import write_whole
from nprim_models.errors import InputError
from nprim_models.planners.network_io import InputKind, OutputKind
from nprim_models.policies.exporting import export_custom
from nprim_models.policies.metadata import Interface
from nprim_models.policies.policy import Policy, read_policy_file
from nprim_models.policies.registry import CUSTOM
from nprim_models.policies.torchscript import load_module
from nprim_models.primitives.library import Library
from nprim_models.scan import Sensor
from nprim_orchestrator.api.arguments import PathLike, as_path, settings_from


def export_policy(
    module: nn.Module | PathLike,
    path: PathLike,
    *,
    input: InputKind,
    output: OutputKind,
    input_shape: tuple[int, int] | None = None,
    sensor: Sensor | None = None,
    library: Library | None = None,
) -> Path:
    """Write any network as a policy file, which `bench`, `sitl` and the aircraft can fly behind the guard.

    The network is called as `module(input, state)` with a batch of one, and both are as in `Dataset` and in the
    Gymnasium environment. A copy of it in evaluation mode is scripted, or traced if it cannot be scripted, and the
    file is checked against it on several inputs. The module itself is not altered.

    Args:
        module: A `torch.nn.Module`, a loaded TorchScript module, or a file from `torch.jit.save`.
        path: The policy file to write, whose name ends in `.pt`. It may replace an earlier export, and no other file.
        input: `points`, of shape (batch, 666, 3), or `range_image`, of shape (batch, 16, 24).
        output: `coefficients`, of shape (batch, 9): those of t^5, t^4 and t^3, each for x, y and z. Or `end_state`,
            of shape (batch, 3): where the primitive comes to rest, as a share of its 5 m reach. An `end_state` of shape
            (batch, 9) adds the velocity and the acceleration there, as the environment's `full` action does.
        input_shape: The shape of one sample's input, if it is not the default: (count, 3) or (rows, columns).
        sensor: The sensor that it was trained with, if not the default grid: `dataset.sensor`, or
            `env.unwrapped.sensor`. In flight, scans from any other sensor are resampled to this one's view.
        library: Likewise the primitives, if not the default ones: `dataset.library`, or `env.unwrapped.library`.

    Returns:
        The policy file.

    Raises:
        InputError: The network does not fit what is declared, is not deterministic or cannot be turned into
            TorchScript, or another file lies at `path`.
    """
    declared = settings_from({"input": input, "output": output, "input_shape": input_shape}, {})
    interface, file = Interface.declared("export_policy", **declared), as_path(path)
    if not (isinstance(sensor, Sensor | None) and isinstance(library, Library | None)):
        raise InputError("sensor and library must be those of a Dataset or an environment, such as dataset.sensor")
    _require_replaceable(file)
    if isinstance(module, str | os.PathLike):
        name = os.fspath(module)
        content = read_policy_file(as_path(module))
        try:
            module = load_module(content, name)
        except InputError as error:
            advice = "if it is from torch.save, load it into your network and pass that"
            raise InputError(f"{str(error).partition(';')[0]}; {advice}") from None
    elif isinstance(module, nn.Module):
        name = getattr(module, "original_name", type(module).__name__)
    else:
        raise InputError(f"export_policy takes a torch.nn.Module or a TorchScript file, not {type(module).__name__}")
    provenance = {"module": Path(name).name, "versions": {key: version(key) for key in ("neural-primitive", "torch")}}
    content = export_custom(module, interface, sensor or Sensor(), library or Library(), provenance, name)
    file.parent.mkdir(parents=True, exist_ok=True)
    write_whole(file, content)
    return file


def _require_replaceable(file: Path) -> None:
    """A policy from `nprim train` may have taken hours, and a plain TorchScript file may be the only copy."""
    if file.suffix != ".pt" or file.is_dir():
        raise InputError(f"a policy must be a file whose name ends in .pt, and {file} is not")
    if not file.exists():
        return
    advice = "delete it, or choose another path"
    try:
        metadata = Policy(read_policy_file(file), str(file)).metadata
    except InputError:
        raise InputError(f"{file} exists and is not a policy; {advice}") from None
    if metadata.recipe != CUSTOM or "module" not in metadata.provenance:
        raise InputError(f"{file} is a policy from `nprim train`; {advice}")
