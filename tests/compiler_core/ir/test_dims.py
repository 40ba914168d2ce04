import operator

from hypothesis import assume, given, settings
from hypothesis import strategies as st

from compiler_core.ir import UNKNOWN, Sym
from compiler_core.ir.dims import divide_exactly, format_shape, shapes_conflict

a, b = Sym.named("a"), Sym.named("b")
trees = st.recursive(
    st.sampled_from(["a", "b"]) | st.integers(-4, 6),
    lambda inner: st.tuples(
        st.sampled_from([operator.add, operator.sub, operator.mul, operator.floordiv]), inner, inner
    ),
    max_leaves=8,
)


def compute(tree, symbols):
    if isinstance(tree, tuple):
        return tree[0](compute(tree[1], symbols), compute(tree[2], symbols))
    return symbols.get(tree, tree)


@settings(derandomize=True, max_examples=400, deadline=None)
@given(trees, st.integers(1, 9), st.integers(1, 9))
def test_a_symbolic_size_has_the_value_of_the_same_sum_on_numbers(tree, x, y):
    try:
        expected = compute(tree, {"a": x, "b": y})
    except ZeroDivisionError:
        assume(False)
    size = compute(tree, {"a": a, "b": b})
    assert eval(repr(size), {"a": x, "b": y}) == expected
    assert expected >= 0 or isinstance(size, int) or not size.is_nonnegative


def test_equal_polynomials_compare_equal():
    assert (a + 1) * (b + 2) == a * b + 2 * a + b + 2
    assert a * 6 // 3 - a - a == 0
    assert divide_exactly(a * (b + 1) * 64, a * (b + 1)) == 64
    assert divide_exactly(a * 3, 2) is None
    assert (a - 1) // 4 + 1 == (a + 3) // 4 == ((a + 1) // 2 + 1) // 2


def test_unknown_absorbs_everything():
    assert UNKNOWN - UNKNOWN == UNKNOWN // UNKNOWN == a * UNKNOWN == UNKNOWN


def test_shapes_conflict_only_where_numbers_differ():
    assert shapes_conflict((a, 2), (a, 3)) and shapes_conflict((a,), (a, 1))
    assert not shapes_conflict((a, 2), (3, b)) and not shapes_conflict(None, (1,))
    assert format_shape((a * b, Sym.named("?4.0.1"), 3)) == "a*b×?×3"
