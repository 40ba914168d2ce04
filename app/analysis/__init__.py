"""Questions about a finished compilation: triage, precision, reducing and tuning."""
