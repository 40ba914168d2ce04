"""What the graph's canvas is sent."""
