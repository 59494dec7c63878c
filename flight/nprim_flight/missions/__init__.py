"""What the user asks of a flight."""
