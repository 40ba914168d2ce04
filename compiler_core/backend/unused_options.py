"""Warnings for options that changed nothing, so that none is ignored in silence."""

from collections import defaultdict
from collections.abc import Collection, Iterator

from ..context import Context
from ..ir import Graph, Node
from ..metadef import Code, Diagnostic, Severity
from ..options import KeepDtype, MixList, Options
from ..support.text_files import did_you_mean
from .precision.mixlist import op_key, op_names
from .precision.overrides import OP_TYPE


def no_effect(what: str, hint: str) -> Diagnostic:
    return Diagnostic(Code.NO_EFFECT, f"{what} had no effect", hint=hint, severity=Severity.WARNING)


def options_without_a_pass(context: Context) -> Iterator[Diagnostic]:
    """A pass that is switched off cannot warn about its options itself."""
    options = context.options
    for option, is_set, step in [
        ("keep_dtype", options.keep_dtype != KeepDtype(), "assign_precision"),
        ("modify_mixlist", options.modify_mixlist != MixList(), "assign_precision"),
        ("aipp", options.aipp, "assign_layout"),
    ]:
        if is_set and not context.is_enabled(step):
            yield no_effect(option, f"{step} is switched off.")


def unused_overrides(
    graph: Graph, options: Options, lowered: Collection[int], usually: Collection[int]
) -> Iterator[Diagnostic]:
    """The lines of the user's files whose nodes are lowered, or not, just as they usually are."""
    by_name: dict[str, list[Node]] = defaultdict(list)
    by_op: dict[str, list[Node]] = defaultdict(list)
    for node in (node for node in graph.walk() if node.is_operator):
        for name in (node.name, *node.origins):
            by_name[name].append(node)
        for name in op_names(node, options):
            by_op[name].append(node)
    ops = {node.op for node in graph.walk() if node.is_operator}.union(options.source_ops.values())
    keep, mix = options.keep_dtype, options.modify_mixlist
    entries = [(f"keep_dtype: {name}", name, by_name) for name in keep.nodes]
    entries += [(f"keep_dtype: {OP_TYPE}{op}", op, by_op) for op in keep.ops]
    entries += [(f"modify_mixlist: {op} joining the {to} list", op, by_op) for op, to in mix.added.items()]
    entries += [(f"modify_mixlist: {op} leaving the {of} list", op, by_op) for op, of in mix.removed.items()]
    for title, name, known in entries:
        nodes = known.get(op_key(name) if known is by_op else name)
        if not nodes:
            close = (
                did_you_mean(name, known if known is by_name else ops)
                or "; an earlier pass may have folded or fused it."
            )
            yield no_effect(title, f"Nothing in the graph is called {name}{close}")
        elif options.precision == "origin":
            yield no_effect(title, "The precision origin lowers nothing.")
        elif options.precision not in ("mixed", "mixed_bf16") and title.startswith("modify_mixlist"):
            yield no_effect(title, "The lists count only under the precisions auto and mixed.")
        elif all((node.id in lowered) == (node.id in usually) for node in nodes):
            dtype = "half precision" if nodes[0].id in lowered else "its own dtype"
            yield no_effect(title, f"{nodes[0].name} computes in {dtype} either way.")
