"""Our own implementations of rival planners, from their published methods. docs/baselines.md lists the deviations."""
