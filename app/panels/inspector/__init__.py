"""The inspector's own sections. A tab's section lives with that tab, and catalog.py lists them all."""
