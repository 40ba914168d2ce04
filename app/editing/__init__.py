"""Changing a model while it is open: the editor's text (drafts.py), and `--watch` (reloading.py)."""
