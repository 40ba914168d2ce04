"""A cycle-approximate NPU: device files, kernels, the timing engine and the arena."""
