"""Runs the old and the new version of a region, and tells rounding from wrongness. Start with judge.py."""
