"""The simulated aircraft: actuators, a model of PX4, wind and noise."""
