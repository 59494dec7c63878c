"""Detection and tracking of moving obstacles, from the scans alone."""
