"""Lidar-inertial odometry from a Mid-360's own points and IMU: an iterated error-state Kalman filter."""
