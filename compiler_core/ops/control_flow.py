"""Call and If, and what they share with the loops in loops.py.

A nested graph is closed. The outer tensors that it reads are the node's last `captures` inputs, and its own.
"""

from collections.abc import Sequence

from ..ir import UNKNOWN, Array, Graph, TensorDesc
from ..ir.dims import surely_differ
from ..metadef import Attribute, Family, InferenceError, Op, Port, Site, Trait, Value
from ..metadef.op import BodyFailedError
from ._joins import join, with_sizes

BRANCHES = ("else_branch", "then_branch")  # by the condition's value


class _ControlOp(Op):
    family = Family.CONTROL
    traits = Trait.RAW


class Call(_ControlOp):
    """One use of a local function, until `normalize` puts its body in its place."""

    inputs = (Port("X", optional=True, variadic=True, mixed=True),)
    outputs = (Port("Y", optional=True, variadic=True, mixed=True),)
    attributes = {"function": Attribute(str, required=True), "body": Attribute(Graph, required=True)}

    def infer(self, site: Site, *inputs: TensorDesc) -> list[TensorDesc]:
        return site.infer_body("body", inputs)

    def evaluate(self, site: Site, *inputs: Value) -> tuple[Value, ...]:
        return tuple(site.runtime.run(site["body"], inputs))


class If(_ControlOp):
    """Runs one of two graphs."""

    def infer(self, site: Site, condition: TensorDesc, *captures: TensorDesc) -> list[TensorDesc]:
        require_one_element(condition, "cond")
        for name in BRANCHES:
            require_outputs(site, name, site.output_count)
        results, failures = {}, {}
        for name in BRANCHES:
            try:
                results[name] = site.infer_body(name, captures)
            except BodyFailedError as failure:
                failures[name] = failure
        known = condition.constant
        possible = BRANCHES if known is None else [BRANCHES[bool(known.item())]]
        valid = [results[name] for name in possible if name in results]
        if not valid:
            raise failures[possible[0]]
        for name, error in failures.items():
            _infer_loosely(site, name, captures)
            if name in possible:
                site.warn(f"{name} fails with these shapes if it is ever taken: {error}")
        return [join(a, b, "an output") for a, b in zip(valid[0], valid[-1], strict=True)]

    def evaluate(self, site: Site, condition: Array, *captures: Value) -> tuple[Value, ...]:
        return tuple(site.runtime.run(site[BRANCHES[bool(condition.item())]], captures))


def _infer_loosely(site: Site, name: str, captures: Sequence[TensorDesc]) -> None:
    """A branch is often there for other shapes than these. With its sizes left open, it is valid."""
    try:
        site.infer_body(name, [with_sizes(x, x.shape and (UNKNOWN,) * len(x.shape)) for x in captures])
    except BodyFailedError:
        site.infer_body(name, [with_sizes(x, None) for x in captures])


def require_one_element(desc: TensorDesc | None, name: str) -> None:
    if desc and any(surely_differ(size, 1) for size in desc.shape or ()):
        raise InferenceError(f"{name} must have one element", where=name, expected="a scalar", actual=desc)


def require_outputs(site: Site, name: str, count: int) -> None:
    if (actual := len(site[name].outputs)) != count:
        raise InferenceError(f"{name} must have {count} outputs", where=name, expected=count, actual=actual)
