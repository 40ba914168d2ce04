"""Comparing, blaming and reducing: which rewrite broke the numbers."""
