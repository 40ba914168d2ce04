"""`assign_precision`, which lowers float32 to half precision, and the check on data that `auto` adds."""
