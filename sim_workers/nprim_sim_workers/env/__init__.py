"""The episode, stepped with `reset` and `step`, and the judge that scores it."""
