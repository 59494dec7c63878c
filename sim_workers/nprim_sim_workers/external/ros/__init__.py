"""Flies a user's own build of the official ROS 1 planners, under simulated time."""
