"""SUPER (Ren et al., 2025)."""
