"""The time step, random streams, child processes and the hash of the source."""
