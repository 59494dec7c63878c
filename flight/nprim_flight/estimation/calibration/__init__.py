"""The lidar's mount and its accelerometer's bias, from turning the aircraft by hand."""
