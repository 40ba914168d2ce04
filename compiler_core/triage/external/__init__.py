"""Triage of another compiler's steps. Start with blame.py."""
