"""Ray: starting or joining it, and keeping its workers busy."""
