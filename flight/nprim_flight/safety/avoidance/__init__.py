"""Planning in time: the full guard's way round tracked movers."""
