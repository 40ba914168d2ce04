"""Builds graphs in Python, staged onto the same IR and MetaDefs as a model that is read."""
