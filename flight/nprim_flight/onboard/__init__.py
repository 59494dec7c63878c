"""The flight program: its three processes, and the decisions that they make."""
