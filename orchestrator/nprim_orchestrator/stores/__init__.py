"""The folders that commands write: safe to interrupt, and never silently mixed."""
