"""The links to PX4 and to the Livox lidar."""
