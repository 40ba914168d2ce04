"""What a simulation found, and the files that profiles are written to and read from."""
