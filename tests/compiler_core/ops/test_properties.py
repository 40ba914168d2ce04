from random import Random

import pytest

from compiler_core.ir import CONSTANT, INPUT, OUTPUT
from compiler_core.metadef.onnx_defs import CURRENT_OPSET, find_definition
from tests.helpers.dice import GENERATORS, Dice
from tests.helpers.op_checks import REGISTRY, check_inferer, check_numbers


def for_random_uses(op, check):
    for seed in range(GENERATORS[op][1]):
        try:
            check(Dice(Random(f"{op} {seed}"), op))
        except Exception as error:
            error.add_note(f"with seed {seed}")
            raise


def test_every_native_op_has_a_generator():
    in_every_case = {INPUT, CONSTANT, OUTPUT}
    # These mean nothing alone, so tests/helpers/buffer_programs.py makes whole programs of them.
    in_programs = {"Buffer", "BufferLoad", "BufferStore", "BufferStoreSlice", "Subgraph", "CallSubgraph"}
    assert set(GENERATORS) == set(REGISTRY.native) - in_every_case - in_programs


@pytest.mark.parametrize("op", GENERATORS)
def test_what_the_inferer_claims_holds_when_the_op_runs(op):
    for_random_uses(op, check_inferer)


@pytest.mark.parametrize(
    "op", [op for op in GENERATORS if find_definition(op, CURRENT_OPSET) or REGISTRY.native[op].is_contrib]
)
def test_every_version_agrees_with_the_oracle_before_and_after_normalize(op):
    for_random_uses(op, check_numbers)
