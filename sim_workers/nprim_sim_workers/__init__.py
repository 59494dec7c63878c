"""Flies one episode somewhere that is not real."""
