"""The samples that are written with the builder."""
