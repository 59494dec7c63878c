"""A user's own planner. It runs in a process apart, so that whatever it does costs only its own flights."""
