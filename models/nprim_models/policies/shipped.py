"""The policies that come with the project, found without loading torch."""

from pathlib import Path

from nprim_models.core.files import typed_path
from nprim_models.errors import InputError

SHIPPED_POLICIES = {
    name: Path(__file__).parents[1] / "weights" / f"{name}.pt"
    for name in ("neural-primitive", "npe2enet", "yopo", "yopo-full")
}


def policy_path(name: str, folder: Path) -> Path:
    """The path of a shipped policy by its name, or of a user's file, relative to `folder`."""
    return SHIPPED_POLICIES.get(name) or typed_path(name, folder)


def existing_policy_path(name: str) -> Path:
    """As `policy_path` from the working folder, but a file that does not exist is refused."""
    if not (path := policy_path(name, Path())).is_file():
        raise InputError(f"policy file {name} does not exist; the shipped policies are {', '.join(SHIPPED_POLICIES)}")
    return path
