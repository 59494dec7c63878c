"""Turns a request into many flights, and flights into an answer."""
