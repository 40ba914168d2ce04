"""`triage --reduce`. Start with reduction.py."""
