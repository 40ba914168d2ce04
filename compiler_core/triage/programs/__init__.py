"""Triage by whole runs, for a compiler whose ops only its own framework can run.

    the compiled results ─► the first checkpoint that is wrong ─► its rewrite ─► the rules to switch off
    comparison.py           checks.py                                            rules.py

randomness.py and ranges.py are for dropout and for half precision.

A region cannot be run alone there, and some faults are in no region: an in-place pass changes no value until
memory is shared, and generated code exists only for whole graphs.
"""
