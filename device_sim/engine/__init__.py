"""The discrete-event simulation of a program. Start with events.py."""
