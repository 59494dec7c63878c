"""The Livox Mid-360, read straight from its UDP packets."""
