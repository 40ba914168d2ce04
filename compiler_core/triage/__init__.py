"""Finds the step, rule and nodes that broke the numbers.

Start with own_passes.py for our passes and plug-ins, or `external/` for another compiler. Both give a
`Report` (report.py). `precision/` measures each tensor's error, and `reduce/` shrinks a failing graph.
"""
