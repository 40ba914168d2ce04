"""The passes that turn a graph into a program for a device."""
