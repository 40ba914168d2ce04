"""Which nodes can compute in half precision, and which should not: op lists and range analysis."""
