"""Small Caffe networks, and a writer of .caffemodel files that shares no code with the reader."""

import re
from collections import defaultdict

import numpy as np

from compiler_core.adapters.caffe.network import read_network
from compiler_core.ir import CONSTANT

V1_TYPES = {"InnerProduct": "INNER_PRODUCT"}


def layer(name, type, bottoms, tops=None, parameters=""):
    ports = [f'bottom: "{each}"' for each in bottoms.split()]
    ports += [f'top: "{each}"' for each in (tops or name).split()]
    return f'layer {{\n  name: "{name}" type: "{type}" {" ".join(ports)}\n  {parameters}\n}}\n'


def network(shape, *layers):
    sizes = " ".join(f"dim: {size}" for size in shape)
    return f'name: "net"\ninput: "data"\ninput_shape {{ {sizes} }}\n' + "".join(layers)


def conv(name, bottom, outputs, more="kernel_size: 1", type="Convolution"):
    return layer(name, type, bottom, None, f"convolution_param {{ num_output: {outputs} {more} }}")


def pool(name, bottom, fields):
    return layer(name, "Pooling", bottom, None, f"pooling_param {{ {fields} }}")


def dense(name, bottom, outputs, more=""):
    return layer(
        name, "InnerProduct", bottom, None, f"inner_product_param {{ num_output: {outputs} {more} }}"
    )


def in_place(type, blob, parameters=""):
    return layer(f"{blob}_{type.lower()}", type, blob, blob, parameters)


def normalised(blob):
    return in_place("BatchNorm", blob) + in_place("Scale", blob, "scale_param { bias_term: true }")


def in_older_form(text):
    text = re.sub(r'type: "(\w+)"', lambda found: f"type: {V1_TYPES.get(found[1], found[1].upper())}", text)
    text = re.sub(r"input_shape \{ (.*) \}", lambda found: found[1].replace("dim", "input_dim"), text)
    return text.replace("layer {", "layers {")


GROUPED = network(
    (2, 4, 21, 19),
    conv("c1", "data", 8, "kernel_size: 5 stride: 2 pad: 1 group: 2"),
    in_place("ReLU", "c1"),
    layer("norm", "LRN", "c1", None, "lrn_param { local_size: 3 alpha: 0.5 beta: 0.75 }"),
    pool("p1", "norm", "pool: MAX kernel_size: 3 stride: 2"),
    dense("fc", "p1", 6),
    in_place("Dropout", "fc", "dropout_param { dropout_ratio: 0.5 }"),
    layer("prob", "Softmax", "fc"),
)
RESIDUAL = network(
    (2, 3, 12, 12),
    conv("stem", "data", 8, "kernel_size: 3 pad: 1 bias_term: false"),
    normalised("stem"),
    in_place("ReLU", "stem"),
    conv("block/depthwise", "stem", 8, "kernel_size: 3 pad: 2 dilation: 2 group: 8"),
    normalised("block/depthwise"),
    layer("sum", "Eltwise", "stem block/depthwise"),
    in_place("ReLU", "sum", "relu_param { negative_slope: 0.1 }"),
    conv("wide", "sum", 4, "kernel_h: 1 kernel_w: 3 pad_h: 0 pad_w: 1"),
    layer("both", "Concat", "sum wide"),
    pool("mean", "both", "pool: AVE global_pooling: true"),
)


def _varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)


def _field(number, value):
    if isinstance(value, int):
        return _varint(number << 3) + _varint(value)
    return _varint(number << 3 | 2) + _varint(len(value)) + value


def _blob(array, is_old):
    array = np.asarray(array, "<f4")
    if is_old:
        sizes = b"".join(_field(n, size) for n, size in enumerate((1,) * (4 - array.ndim) + array.shape, 1))
        return sizes + _field(5, array.tobytes())
    return _field(5, array.tobytes()) + _field(7, _field(1, b"".join(map(_varint, array.shape))))


def caffemodel(blobs, is_old=False):
    """`blobs` has a list of arrays for each layer's name."""
    outer, name, inner = (2, 4, 6) if is_old else (100, 1, 7)
    return b"".join(
        _field(
            outer, _field(name, layer.encode()) + b"".join(_field(inner, _blob(x, is_old)) for x in arrays)
        )
        for layer, arrays in blobs.items()
    )


def random_blobs(prototxt):
    """Of the shapes that the reader asks for, scaled so that a deep network's values keep their size."""
    draw, blobs = np.random.default_rng(0), defaultdict(list)
    for node in read_network(prototxt, None, {}).graph:
        if node.op == CONSTANT and hasattr(node.weight, "name"):
            name, _, part = node.weight.name.rpartition(".")
            shape = node.weight.desc.sizes
            if part == "weight":
                blobs[name].append(draw.standard_normal(shape, "f") / np.sqrt(np.prod(shape[1:], dtype="f")))
            else:
                low, high = {"variance": (2, 6), "scale": (0.5, 1.5)}.get(part, (-0.5, 0.5))
                blobs[name].append(draw.uniform(low, high, [size for size in shape if size > 1] or [1]))
            blobs[name] += [[4.0]] * (part == "variance")
    return blobs


def write_model(folder, text, blobs=None, name="net"):
    """The .prototxt, beside its .caffemodel."""
    prototxt = folder / f"{name}.prototxt"
    prototxt.write_text(text)
    blobs = random_blobs(prototxt) if blobs is None else blobs
    prototxt.with_suffix(".caffemodel").write_bytes(caffemodel(blobs or {"none": []}, "layers {" in text))
    return prototxt
