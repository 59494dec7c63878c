"""What each `nprim` command does."""
