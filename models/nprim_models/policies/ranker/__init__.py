"""The default policy: a network ranks primitives by their exact geometry, and chooses the end state."""
