"""The policies that come with the project, found without loading torch."""

from pathlib import Path

from nprim_models.files import typed_path

SHIPPED_POLICIES = {
    name: Path(__file__).parents[1] / "weights" / f"{name}.pt" for name in ("neural-primitive", "npe2enet", "yopo")
}


def policy_path(name: str, folder: Path) -> Path:
    """Of a shipped policy by its name, or of a user's file."""
    return SHIPPED_POLICIES.get(name) or typed_path(name, folder)
