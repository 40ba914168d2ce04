"""Lessons and the bug gallery: their files, their figures, their checks, and the routes that serve them."""
