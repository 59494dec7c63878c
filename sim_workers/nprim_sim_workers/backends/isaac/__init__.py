"""Isaac Lab, on its Newton physics, in a process with a Python of its own."""
