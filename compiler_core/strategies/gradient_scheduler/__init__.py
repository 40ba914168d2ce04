"""`--scheduler gradient`. Start with schedule.py."""
