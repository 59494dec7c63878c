"""Planners that run in other processes: users' own, and the official ROS nodes."""
