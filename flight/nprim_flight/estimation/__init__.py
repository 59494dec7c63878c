"""Estimates from raw measurements: deskewed scans, the lidar's mount and the wind."""
