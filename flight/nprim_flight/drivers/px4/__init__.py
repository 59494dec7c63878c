"""Everything that is particular to PX4. North-east-down exists only here."""
