import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from compiler_core.ir import CONSTANT
from compiler_core.ir.tensor_desc import SMALL
from compiler_core.onnx import import_model, read_graph
from compiler_core.onnx.large_files import read_apart, reading_meanwhile
from compiler_core.support.errors import PasslensError
from tests.helpers.support import parse

RANDOM = np.random.default_rng(0)
WEIGHTS = {
    "small": np.arange(3.0),
    "large": RANDOM.normal(size=(70, 71)).astype("float32"),
    "odd bytes": RANDOM.integers(0, 255, 20_001).astype("uint8"),
    "after the odd one": RANDOM.normal(size=5000),
}


def model():
    made = parse("g (float[2] x) => (float[2] y) { y = Relu(x) }")
    made.graph.initializer.extend(numpy_helper.from_array(array, name) for name, array in WEIGHTS.items())
    made.graph.initializer.append(
        onnx.helper.make_tensor("in fields", onnx.TensorProto.FLOAT, [9000], range(9000))
    )
    made.doc_string = "long " * 9000
    return made


def weights_of(graph):
    return {node.name: node.weight.load() for node in graph if node.op == CONSTANT}


def test_the_weights_are_those_that_protobuf_reads(tmp_path):
    onnx.save(model(), tmp_path / "model.onnx")
    rest, taken = read_apart(tmp_path / "model.onnx")
    assert len(taken) == 3 and rest.doc_string == model().doc_string
    np.testing.assert_equal(
        weights_of(read_graph(tmp_path / "model.onnx")), weights_of(import_model(model()))
    )


def test_a_graph_that_comes_in_two_parts_is_joined_as_protobuf_does(tmp_path):
    more = onnx.ModelProto()
    more.graph.initializer.append(numpy_helper.from_array(WEIGHTS["large"] + 1, "more"))
    (tmp_path / "model.onnx").write_bytes(model().SerializeToString() + more.SerializeToString())
    weights = weights_of(read_graph(tmp_path / "model.onnx"))
    np.testing.assert_equal([weights["large"], weights["more"]], [WEIGHTS["large"], WEIGHTS["large"] + 1])


def test_the_weights_outlive_their_file(tmp_path):
    onnx.save(model(), tmp_path / "model.onnx")
    graph = read_graph(tmp_path / "model.onnx")
    (tmp_path / "model.onnx").write_bytes(b"")
    np.testing.assert_equal(weights_of(graph)["large"], WEIGHTS["large"])


def test_corruption_is_named_as_in_a_small_file(tmp_path):
    path, wrong = tmp_path / "model.onnx", model()
    path.write_bytes(wrong.SerializeToString()[:70_000])
    with pytest.raises(PasslensError, match="cut off"):
        read_graph(path)
    wrong.graph.initializer[1].dims[0] = 60
    onnx.save(wrong, path)
    with pytest.raises(PasslensError, match=r"large is corrupted: .* takes 17,040 bytes, but it has 19,880"):
        read_graph(path)


def test_no_weight_is_looked_at_before_it_has_been_read(tmp_path):
    """The importer keeps the values of a small weight in its descriptor, while the large ones are read."""
    made = model()
    made.graph.initializer.append(numpy_helper.from_array(np.ones(SMALL, np.complex128), "widest"))
    onnx.save(made, tmp_path / "model.onnx")
    rest, spans = read_apart(tmp_path / "model.onnx")
    assert spans and rest.graph.initializer[-1].raw_data


def test_a_file_that_shrinks_while_it_is_read_is_refused(tmp_path):
    onnx.save(model(), path := tmp_path / "model.onnx")
    _, spans = read_apart(path)
    path.write_bytes(b"")
    with pytest.raises(PasslensError, match="cut off"), reading_meanwhile(path, spans):
        pass
