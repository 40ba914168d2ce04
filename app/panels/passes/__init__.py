"""The tabs that show what a pass did."""
