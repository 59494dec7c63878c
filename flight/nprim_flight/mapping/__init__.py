"""What the aircraft remembers: where obstacles are, and which space it has seen to be free."""
