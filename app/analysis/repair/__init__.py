"""`triage --repair`. Start with repairing.py."""
