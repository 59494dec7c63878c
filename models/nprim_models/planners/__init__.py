"""The planner protocol and the built-in planners."""
