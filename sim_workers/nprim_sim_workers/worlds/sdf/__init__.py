"""Gazebo's worlds and models, read from SDF files."""

SUFFIXES = (".sdf", ".world")
