"""A model with two inputs that must not be swapped, with its values."""

import numpy as np

TEXT = """<ir_version: 8, opset_import: ["" : 17]>
g (float[n] a, float[n] b) => (float[n] y) { [minus] t = Sub(a, b)  [negate] y = Neg(t) }"""
A, B = np.float32([1, 2, 3]), np.float32([4, 6, 8])
Y = B - A
