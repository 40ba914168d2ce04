"""Lifetimes of buffers, and their offsets in a device's arena."""
