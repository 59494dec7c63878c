"""Makes a map, a trajectory and a scenario of a recording."""
