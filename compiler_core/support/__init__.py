"""Errors, limits and files: what every layer needs, and what knows nothing of graphs."""
