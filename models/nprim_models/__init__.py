"""Observation in, trajectory out."""
