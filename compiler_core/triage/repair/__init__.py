"""Ranks what lowering has damaged, and restores the least that repairs it.

survey.py     splits the later graph into regions, each of which stands for some source nodes
hybrids.py    runs it with any of them restored
ranking.py    each region's share of the outputs' error, and reasons.py why
search.py     the fewest bytes to restore
writing.py    that hybrid as a graph of its own

in_half.py lowers a model that has no second file, and tool_lists.py words a repair for other tools.
"""
