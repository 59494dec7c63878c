"""From a simulator and the true world to the scans that the flight code gets."""
