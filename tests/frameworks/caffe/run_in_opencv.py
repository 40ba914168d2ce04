"""Runs each NAME.prototxt of a folder on NAME.input.npy, and writes NAME.output.npy."""

import sys
from pathlib import Path

import cv2
import numpy as np

for path in Path(sys.argv[1]).glob("*.prototxt"):
    net = cv2.dnn.readNetFromCaffe(str(path), str(path.with_suffix(".caffemodel")))
    net.setInput(np.load(path.with_suffix(".input.npy")))
    np.save(path.with_suffix(".output.npy"), net.forward())
