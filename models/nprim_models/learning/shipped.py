"""The policies that come with the project, found without loading torch."""

from pathlib import Path

SHIPPED_POLICIES = {
    name: Path(__file__).parents[1] / "weights" / f"{name}.pt" for name in ("neural-primitive", "npe2enet", "yopo")
}
