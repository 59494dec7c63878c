"""Fast-Planner in its kinodynamic mode (Zhou et al., 2019)."""
