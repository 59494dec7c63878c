"""The flight log, in MCAP."""
