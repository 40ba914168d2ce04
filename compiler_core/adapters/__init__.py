"""Turns what other compilers write into the same trace as ours.

Each compiler, or family of them, has a folder that gives a sequence of `ExternalStep`s (steps.py); a new
adapter is another such folder. protocols.py says what it can offer. `matching/` then works out the rewrites
between those steps.
"""
