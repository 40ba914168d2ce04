"""The Compare and Advisor tabs, which try other options."""
