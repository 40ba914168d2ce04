"""What a device tells the compiler, and what the compiler hands back to it."""
