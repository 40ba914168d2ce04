"""The error of each tensor of a step, for the Precision tab."""
