"""The default policy: a learned clearance field, and the choice of a primitive from it."""
