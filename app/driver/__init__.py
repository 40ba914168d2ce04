"""The compilation itself: it runs a compiler on a source, and runs the steps that come of it."""
