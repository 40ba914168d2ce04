"""Finds the regions to compare, from whatever a compiler gives.

a record of its rewrites    check_plan.py and sweep.py
only its graphs             alignment.py
only a run's tensors        recorded.py
"""
