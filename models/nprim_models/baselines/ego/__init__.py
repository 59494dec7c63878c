"""EGO-Planner (Zhou et al., 2021)."""
