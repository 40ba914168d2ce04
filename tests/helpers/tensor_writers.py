"""Writes tensors in the forms that other tools give them."""

import base64
import io
import json

import numpy as np
from onnx import numpy_helper


def npz(**arrays):
    np.savez(file := io.BytesIO(), **arrays)
    return file.getvalue()


def npy(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


def pb(array):
    return numpy_helper.from_array(array).SerializeToString()


def _encoded(array):
    return {"array": base64.b64encode(npy(array)).decode(), "polygraphy_class": "ndarray"}


def polygraphy_inputs(*iterations):
    """The document of `polygraphy run --save-inputs`."""
    return [{name: _encoded(array) for name, array in each.items()} for each in iterations]


def polygraphy_outputs(**runners):
    """The document of `polygraphy run --save-outputs`, from each runner's iterations."""

    def result(runner, values):
        lazy = {name: {"values": _encoded(x), "polygraphy_class": "LazyArray"} for name, x in values.items()}
        return {"outputs": lazy, "runtime": 0.1, "runner_name": runner, "polygraphy_class": "IterationResult"}

    results = [[name, [result(name, each) for each in runs]] for name, runs in runners.items()]
    return {"lst": results, "polygraphy_class": "RunResults"}


def write(path, content):
    """In the format that the suffix says. Bytes are written as they are."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, bytes):
        path.write_bytes(content)
    elif path.suffix == ".npz":
        np.savez(path, **content)
    elif path.suffix == ".npy":
        np.save(path, content)
    elif path.suffix == ".bin":
        content.tofile(path)
    elif path.suffix == ".json":
        path.write_text(json.dumps(content, indent=4))
    else:
        proto = numpy_helper.from_array(content) if isinstance(content, np.ndarray) else content
        path.write_bytes(proto.SerializeToString())
