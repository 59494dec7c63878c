"""Geometry, settings, files and the helpers of compiled code, on which everything else stands."""
