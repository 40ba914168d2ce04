"""Running graphs, and measuring how far their results are apart."""
