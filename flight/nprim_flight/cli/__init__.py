"""The commands that run on the aircraft."""
