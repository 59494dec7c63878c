"""Point clouds from files, and the worlds that they become."""

SUFFIXES = (".pcd", ".ply", ".las", ".laz")
