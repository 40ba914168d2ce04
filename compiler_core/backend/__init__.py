"""The analyses and algorithms behind the passes that lower a graph onto a device.

The passes themselves are in `passes/`. The files here serve placement and conversions, and each folder
serves one further problem.
"""
