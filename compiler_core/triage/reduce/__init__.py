"""Cuts a failing graph down to the few nodes that still fail."""
