"""From a graph to positioned boxes and edges."""
