"""Reads a lidar's points and IMU readings from recordings, packet captures and ROS bags."""
