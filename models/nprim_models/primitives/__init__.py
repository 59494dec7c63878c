"""The primitive library, and the two ways to choose from it."""
