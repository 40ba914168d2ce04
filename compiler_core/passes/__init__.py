"""The passes, one file each, in folders by what they decide.

A new pass subclasses `Pass` (base.py) and takes its place in sequence.py. A new rule goes in its pass's file,
and in that pass's `rules`.
"""
