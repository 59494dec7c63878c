"""Point clouds from files, and the worlds that they become."""

from typing import Literal

SUFFIXES = (".pcd", ".ply", ".las", ".laz")

Unit = Literal["m", "cm", "mm", "ft"]
Up = Literal["z", "y", "-z"]  # the file's axis that points up
