"""The simulators: native, Gazebo and Isaac Lab."""
