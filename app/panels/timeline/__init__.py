"""The Timeline and Schedule tabs."""
