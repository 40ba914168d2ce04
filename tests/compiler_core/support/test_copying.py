import dataclasses

import numpy as np
import pytest

from compiler_core.ir import Graph, Node, Ref, TensorDesc
from compiler_core.support.copying import replace

NODE = Node(3, "relu", "Relu", (Ref(1),), {"alpha": 1.0}, ("y",), scope=("block",), note="why")


@pytest.mark.parametrize(
    "original, changes",
    [
        (NODE, {}),
        (NODE, {"id": 4, "note": "", "outputs": ()}),
        (TensorDesc.of(np.arange(3)), {"shape": (1, 3)}),
        (Graph("g", {3: NODE}, (), ()), {"name": "h"}),
    ],
)
def test_a_copy_is_what_the_standard_function_gives(original, changes):
    before = repr(original)
    ours, theirs = replace(original, **changes), dataclasses.replace(original, **changes)
    assert all(getattr(ours, x.name) is getattr(theirs, x.name) for x in dataclasses.fields(original))
    assert repr(original) == before


def test_a_copy_is_frozen_and_has_no_other_fields():
    with pytest.raises(dataclasses.FrozenInstanceError):
        replace(NODE).name = "other"
    with pytest.raises(AttributeError, match="nmae"):
        replace(NODE, nmae="other")
