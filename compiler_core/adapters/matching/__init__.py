"""Finds what changed between two graphs that come with no record of their rewrites."""
