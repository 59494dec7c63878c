"""Everything that runs on the aircraft."""
