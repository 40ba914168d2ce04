"""The pass that lowers float32 to half precision, and its check on data."""
