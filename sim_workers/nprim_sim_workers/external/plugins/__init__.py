"""Runs a user's planner in a separate process, so that a crash or a hang costs only its own flight."""
