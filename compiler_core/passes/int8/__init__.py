"""The two int8 passes: `quantize` chooses ranges and layers, and `fuse_int8` makes those layers integer.

Start with quantize.py. The other files are its calibration and search, and further rules of `fuse_int8`.
"""
