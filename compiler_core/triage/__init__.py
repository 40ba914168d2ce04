"""Finds the step, rule and nodes that broke the numbers, in our compiler or anyone's. Start with engine.py.

`regions/` runs and compares two versions of a few nodes, and `localise/` finds which nodes to compare.
`precision/` measures each tensor's error, and `reduce/` shrinks a failing graph.
"""
