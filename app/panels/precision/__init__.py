"""The Precision and int8 tabs."""
