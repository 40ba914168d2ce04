"""Writes one small channels-last network in each of TensorFlow's forms, with its own result on one input."""

import sys
from pathlib import Path

import numpy as np
import tensorflow as tf
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

folder, draw = Path(sys.argv[1]), np.random.default_rng(0).standard_normal
IMAGE = tf.TensorSpec((1, 12, 12, 3), name="image")


class Network(tf.Module):
    def __init__(self):
        shapes = (3, 3, 3, 48), (48,), (3, 3, 48, 1), (1, 1, 48, 48), (48, 5)
        self.weights = [tf.Variable(draw(shape, "f") / 4) for shape in shapes]

    @tf.function(input_signature=[IMAGE])
    def __call__(self, image):
        stem, bias, depthwise, pointwise, dense = self.weights
        x = tf.nn.relu6(tf.nn.conv2d(image, stem, 1, "SAME", name="stem") + bias)
        x = tf.pad(x, [[0, 0], [0, 1], [0, 1], [0, 0]])
        x = tf.nn.relu6(tf.nn.depthwise_conv2d(x, depthwise, [1, 2, 2, 1], "VALID"))
        x += tf.nn.conv2d(x, pointwise, 1, "SAME", name="pointwise")
        return {"scores": tf.reduce_mean(x, (1, 2)) @ dense}


def freeze(name, function):
    graph = convert_variables_to_constants_v2(function).graph.as_graph_def()
    (folder / name).write_bytes(graph.SerializeToString())


network, image = Network(), draw(IMAGE.shape, "f")
np.savez(folder / "run.npz", image=image, scores=network(image)["scores"].numpy())
tf.saved_model.save(network, str(folder / "saved"))
freeze("frozen.pb", network.__call__.get_concrete_function())
converter = tf.lite.TFLiteConverter.from_saved_model(str(folder / "saved"))
(folder / "float.tflite").write_bytes(converter.convert())
converter.optimizations = [tf.lite.Optimize.DEFAULT]
(folder / "hybrid.tflite").write_bytes(converter.convert())
converter.representative_dataset = lambda: ([each] for each in (image, draw(IMAGE.shape, "f")))
(folder / "int8.tflite").write_bytes(converter.convert())

with tf.Graph().as_default(), tf.compat.v1.Session() as session:
    rows, keep = (
        tf.compat.v1.placeholder("float32", (None, 4)),
        tf.compat.v1.placeholder_with_default(0.5, ()),
    )
    scaled = rows * tf.compat.v1.Variable(draw(4, "f")) / keep
    session.run(tf.compat.v1.global_variables_initializer())
    tf.compat.v1.saved_model.simple_save(session, str(folder / "session"), {"rows": rows}, {"scaled": scaled})

ROW = tf.TensorSpec((8,), name="x")
# tf2onnx 1.17 writes TensorFlow's flooring integer division as ONNX's Div, which truncates.
halves = tf.function(lambda x: tf.math.floordiv(tf.cast(x * 9, tf.int32), 2, name="halve") * 3)
freeze("mistranslated.pb", halves.get_concrete_function(ROW))
freeze("unknown.pb", tf.function(lambda x: tf.math.lgamma(x * x, name="odd")).get_concrete_function(ROW))

SIGNATURES = {"gelu": lambda x: tf.nn.gelu(tf.nn.gelu(x), approximate=True), "halve": halves.python_function}
SIGNATURES = {name: tf.function(each).get_concrete_function(ROW) for name, each in SIGNATURES.items()}
tf.saved_model.save(tf.Module(), str(folder / "several"), SIGNATURES)
converter = tf.lite.TFLiteConverter.from_saved_model(str(folder / "several"))
(folder / "several.tflite").write_bytes(converter.convert())


@tf.function
def iterate(x):
    for _ in tf.range(3):
        x = tf.tanh(x) if tf.reduce_sum(x) > 0 else 1 - x
    return x


def save(name, function):
    tf.saved_model.save(tf.Module(), str(folder / name), tf.function(function).get_concrete_function(ROW))


freeze("loop.pb", iterate.get_concrete_function(ROW))
with tf.Graph().as_default() as graph:
    tf.sin(tf.function(tf.tanh)(tf.compat.v1.placeholder("float32", (8,)) * 2))
(folder / "call.pb").write_bytes(graph.as_graph_def().SerializeToString())
save("passes_on", lambda x: {"x": x, "twice": 2 * x})
save("noisy", lambda x: x + tf.random.normal((8,)))

keras = tf.keras
recurrent = keras.Sequential([keras.Input((3, 4), batch_size=1), keras.layers.GRU(4)])
recurrent.export(str(folder / "gru"), verbose=False)
