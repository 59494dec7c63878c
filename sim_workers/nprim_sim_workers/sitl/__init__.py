"""Software in the loop: the unchanged flight program, in real time, against an autopilot and a lidar on sockets."""
