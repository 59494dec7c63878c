"""gz-sim, run inside the worker."""
