"""Policy files, the networks in them, and the planners that fly them."""
