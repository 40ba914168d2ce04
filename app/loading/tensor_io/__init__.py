"""Reads the values of `--inputs`, `--expected` and `--calibration`, in four stages.

paths   which files an argument names
files   the tensors in one file, with `npy`, `protos`, `raw` and `polygraphy` for those formats
sets    which tensors belong to one run, and `ports`: which input or output each is for
casts   each tensor in the model's dtype

`records` reads `--tensors` from the same files.
"""
