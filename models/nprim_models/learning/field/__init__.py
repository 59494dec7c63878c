"""The default policy: a learned clearance field, and how it learns."""
