"""Each node picks an option, and tensors are converted where they disagree: the cheapest such choice."""
