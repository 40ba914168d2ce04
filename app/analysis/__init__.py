"""Analyses of a finished compilation: triage, reduction, precision, memory corruption and tuning."""
