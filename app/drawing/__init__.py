"""From a graph to a picture: group its nodes, wire each level, lay it out, and say how each node looks."""
