"""How colours look without one kind of cone, and how far apart they then are."""

from itertools import combinations

import numpy as np

# Machado, Oliveira and Fernandes (2009), at full severity. They act on linear RGB.
VISIONS = {
    "normal": np.eye(3),
    "protan": [
        [0.152286, 1.052583, -0.204868],
        [0.114503, 0.786281, 0.099216],
        [-0.003882, -0.048116, 1.051998],
    ],
    "deutan": [
        [0.367322, 0.860646, -0.227968],
        [0.280085, 0.672501, 0.047413],
        [-0.011820, 0.042940, 0.968881],
    ],
    "tritan": [
        [1.255528, -0.076749, -0.178779],
        [-0.078411, 0.930809, 0.147602],
        [0.004733, 0.691367, 0.303900],
    ],
}
# The two matrices of the Oklab colour space.
CONES = [
    [0.41222147, 0.53633254, 0.05144599],
    [0.21190350, 0.68069955, 0.10739696],
    [0.08830246, 0.28171884, 0.62997870],
]
OKLAB = [
    [0.21045426, 0.79361779, -0.00407205],
    [1.97799850, -2.42859221, 0.45059371],
    [0.02590404, 0.78277177, -0.80867577],
]


def linear(colour):
    rgb = np.array(list(bytes.fromhex(colour[1:]))) / 255
    return np.where(rgb <= 0.04045, rgb / 12.92, ((rgb + 0.055) / 1.055) ** 2.4)


def seen(colour, vision):
    """In Oklab, with 100 from black to white. About 2 can just be noticed."""
    return 100 * np.dot(OKLAB, np.cbrt(np.dot(CONES, np.dot(VISIONS[vision], linear(colour)).clip(0, 1))))


def closest(colours, vision):
    """The least distance between two of the named colours, and their names."""
    points = {name: seen(colour, vision) for name, colour in colours.items()}
    return min((float(np.linalg.norm(points[a] - points[b])), a, b) for a, b in combinations(points, 2))


def contrast(a, b):
    """As WCAG defines it."""
    dark, light = sorted(np.dot(linear(each), [0.2126, 0.7152, 0.0722]) + 0.05 for each in (a, b))
    return light / dark
