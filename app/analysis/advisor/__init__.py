"""The Advisor: finds options that make a model faster, by trying them. Start at `search.py`."""
