"""Runs graphs, and measures how far apart their results are. Start with interpreter.py."""
