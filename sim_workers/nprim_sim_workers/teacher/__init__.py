"""The teacher: it knows the true world, and gives every primitive a cost. Nothing that it knows reaches a policy."""
