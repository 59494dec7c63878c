"""The work that a Ray worker does: a shard of a dataset, or a flight of a benchmark."""
