"""YOPO (Lu et al., 2024): a depth image in, fifteen scored end states out."""
