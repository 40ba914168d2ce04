"""`assign_precision`: which nodes compute in half precision.

    x ─ Conv ─ Relu ─ Exp ─ y    →    x ─ Cast ─ Conv ─ Relu ─ Cast ─ Exp ─ y
                                                 └ float16 ┘

1. Each float32 node is tried in the half type. It is a candidate if it is valid and has a kernel.
2. Some candidates must stay: those that the user keeps, and those that compute a size or an index.
3. `fp16` and `bf16` lower all the others. `mixed` lowers the white list, and leaves the black list and
   what range analysis finds in danger. Grey nodes go whichever way needs the fewest Casts and,
   where that is a tie, follow the node before them.
4. Each connected region is lowered in one rewrite, with Casts at its border. Weights need none.
5. `auto` does as `mixed`. Then, if there are values to check that on (`check_precision.py`), further
   rewrites return the nodes that the outputs need to float32.
"""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from compiler_core.backend.conversions import Converter, editors, regions
from compiler_core.backend.delegation import what_does_not_pay
from compiler_core.backend.device_residency import resident_nodes
from compiler_core.backend.kv_cache import cache_ends
from compiler_core.backend.precision.fp16_eligibility import in_half, is_indifferent, must_be_exact
from compiler_core.backend.precision.mixlist import chosen_list, is_kept, usual_list
from compiler_core.backend.precision.overrides import BLACK, GREY, WHITE
from compiler_core.backend.precision.range_analysis import RangeAnalysis
from compiler_core.backend.solver.choices import Option, Problem, cheapest
from compiler_core.backend.unused_options import no_effect, unused_overrides
from compiler_core.backend.variants import NodeVariant
from compiler_core.context import Context
from compiler_core.ir import CONSTANT, DType, Graph, Node, Ref
from compiler_core.metadef import Diagnostic
from compiler_core.options import BY_LISTS, KeepDtype, MixList
from compiler_core.passes.base import Pass
from compiler_core.rewrite import Editor, Reason, Refusal, Rule
from compiler_core.target import NoKernel

from .check_precision import PrecisionCheck

HALF_TYPES = {"fp16": DType.FLOAT16, "bf16": DType.BFLOAT16, "mixed": DType.FLOAT16}
HALF_TYPES |= {"mixed_bf16": DType.BFLOAT16, "cube_fp16": DType.FLOAT16}


def lower_region(converter: Converter, region: dict[int, NodeVariant]) -> None:
    """Computes a connected region in half precision. Its weights are rounded at compile time, and other
    tensors get a Cast where they cross its border."""
    converter.install(region)


def restore_float32(converter: Converter, region: Collection[int], original: Graph) -> None:
    """Returns a lowered region to float32, as the outputs were too far from the source's without that."""
    converter.revert(region, original)


LOWER, RESTORE = Rule.of(lower_region), Rule.of(restore_float32)


@dataclass
class PrecisionPlan:
    lowered: dict[int, NodeVariant] = field(default_factory=dict)
    kept: dict[int, tuple[Reason, str]] = field(default_factory=dict)  # why a node stays in float32
    restored: set[int] = field(default_factory=set)  # those of the lowered that go back to it

    def because(self, node: Node) -> str:
        return f"stays in float32: {self.kept[node.id][1]}" if node.id in self.kept else ""


class AssignPrecision(Pass):
    """Lowers float32 to half precision where the device has a kernel, with as few Casts as possible."""

    name = "assign_precision"
    rules = (LOWER, RESTORE)

    def run(self, editor: Editor, context: Context) -> None:
        graph = editor.freeze()
        is_auto = context.options.precision == "auto"
        if is_auto or context.options.precision == "int8":  # the latter for all that `quantize` has left
            context = with_options(context, precision="mixed")
        plan = self.plan(editor, context)
        for warning in _warnings(graph, plan, context):
            editor.report(warning)
        if is_auto and plan.lowered and context.is_enabled(RESTORE.name):
            _check(graph, plan, context)
            editor.log.details["restored"] = [n.name for n in graph.walk() if n.id in plan.restored]
        editor.log.refusals += [Refusal(LOWER.name, *why, id, id, (id,)) for id, why in plan.kept.items()]
        _lower(editor, plan, context)

    def plan(self, editor: Editor, context: Context) -> PrecisionPlan:
        """A strategy may choose otherwise than the lists."""
        return plan_by_lists(editor.freeze(), context)


def _lower(editor: Editor, plan: PrecisionPlan, context: Context) -> None:
    for each in editors(editor):
        original, converter = each.freeze(), Converter(each, context, plan.because)
        lowered = {id: plan.lowered[id] for id in each.nodes if id in plan.lowered}
        for region in regions(lowered, each.nodes.values()):
            lower_region(converter, region)
            each.commit(LOWER.name, LOWER.source, next(iter(region)))
        for region in regions({id: lowered[id] for id in lowered if id in plan.restored}, original):
            restore_float32(converter, region, original)
            root = min(region, key=lambda id: plan.kept[id][0] is Reason.NO_GAIN)  # not one that only follows
            reason = f"{original[root].name} needs float32: {plan.kept[root][1]}"
            each.commit(RESTORE.name, RESTORE.source, root, reason=reason)


def trial_graph(graph: Graph, lowered: dict[int, NodeVariant], context: Context) -> Graph:
    """The graph with these nodes lowered, for a search to run."""
    editor = Editor(graph, context.registry, context.cancel)
    _lower(editor, PrecisionPlan(lowered), context)
    return editor.freeze()


def _check(graph: Graph, plan: PrecisionPlan, context: Context) -> None:
    """Adds to the plan the nodes that the values at hand need in float32."""
    if not (references := context.references(graph)):
        return

    def still_lowered(restored: Collection[int]) -> dict[int, NodeVariant]:
        """Grey nodes choose again, or one might be left alone between two Casts."""
        lowered: dict[int, NodeVariant] = {}
        for each in levels(graph):
            nodes = [node for node in each if node.id in plan.lowered and node.id not in restored]
            candidates = {node.id: (plan.lowered[node.id], _list_of(node, context)) for node in nodes}
            lowered |= _with_fewest_casts(each, candidates, context)
        return lowered

    def without(restored: Collection[int]) -> Graph:
        return trial_graph(graph, still_lowered(restored) if restored else plan.lowered, context)

    check = PrecisionCheck(graph, plan.lowered, without, context)
    check.run(references)
    if check.restored:
        plan.restored = plan.lowered.keys() - still_lowered(check.restored)
        plan.kept |= dict.fromkeys(plan.restored, (Reason.NO_GAIN, "its neighbours do, and that saves Casts"))
        plan.kept |= {id: (Reason.WRONG_VALUE, why) for id, why in check.restored.items()}


def levels(graph: Graph) -> list[Graph]:
    return [graph, *(body for node in graph.walk() for body in node.bodies.values())]


def _list_of(node: Node, context: Context) -> str:
    usual = usual_list(node, context.registry)
    if context.options.precision == "cube_fp16":
        return WHITE if usual == WHITE else BLACK
    return chosen_list(node, context.registry, context.options) or usual


def plan_by_lists(graph: Graph, context: Context) -> PrecisionPlan:
    plan, options, registry = PrecisionPlan(), context.options, context.registry
    if options.precision == "origin" or not context.is_enabled(LOWER.name):
        return plan
    list_of, exact = partial(_list_of, context=context), must_be_exact(graph, context)
    out_of_range = RangeAnalysis(graph, registry, list_of).reasons if options.precision == "mixed" else {}
    resident = resident_nodes(graph)
    for each in levels(graph):
        candidates: dict[int, tuple[NodeVariant, str]] = {}
        for node in each.operators:
            context.cancel.check()
            variant = in_half(node, HALF_TYPES[options.precision], each, context)
            if isinstance(variant, NoKernel):
                plan.kept[node.id] = Reason.NO_KERNEL, variant.reason
            elif variant is None:
                continue
            elif why := why_kept(node, context, list_of, exact, out_of_range):
                plan.kept[node.id] = why
            elif options.precision in BY_LISTS:
                candidates[node.id] = variant, list_of(node)
            else:
                candidates[node.id] = variant, GREY if is_indifferent(node, context) else WHITE
        if options.placement == "cost":  # what `place` will leave on the host keeps its dtype
            halves = {id: variant for id, (variant, _) in candidates.items()}
            for id, reason in what_does_not_pay(each, context, halves, resident).items():
                if candidates.pop(id, None):
                    plan.kept[id] = Reason.NO_GAIN, reason
        plan.lowered |= _with_fewest_casts(each, candidates, context)
    return plan


def with_options(context: Context, **changes: Any) -> Context:
    return replace(context, options=replace(context.options, **changes))


def why_kept(
    node: Node,
    context: Context,
    list_of: Callable[[Node], str],
    exact: dict[int, str],
    out_of_range: dict[int, str],
) -> tuple[Reason, str] | None:
    options = context.options
    if is_kept(node, options):
        return Reason.WRONG_DTYPE, "keep_dtype names it"
    if node.id in exact and not (node.op == "Cast" and node.desc().dtype.is_integer):
        return Reason.WRONG_VALUE, f"{exact[node.id]} makes a size or an integer of its result"
    if options.precision in BY_LISTS and list_of(node) == BLACK:
        return Reason.WRONG_DTYPE, f"{node.op} is on the black list"
    if node.id in out_of_range and not chosen_list(node, context.registry, options):
        return Reason.WRONG_VALUE, out_of_range[node.id]
    return None


def _with_fewest_casts(
    graph: Graph, candidates: dict[int, tuple[NodeVariant, str]], context: Context
) -> dict[int, NodeVariant]:
    """The white candidates, and those grey ones that the best choice lowers."""
    if not candidates:
        return {}
    count = len(graph.nodes)
    places = {id: place for place, id in enumerate(graph.nodes)}

    caches = cache_ends(graph, context.registry)  # like weights, they are kept in any dtype with no Cast
    options: dict[int, list[Option[DType]]] = {}
    for node in graph:
        variant, colour = candidates.get(node.id, (None, BLACK))
        as_it_is = [] if colour == WHITE else [dtype_option(0, NodeVariant(node, graph.input_descs(node)))]
        if node.op != CONSTANT and node.id not in caches:
            options[node.id] = as_it_is + ([dtype_option(1, variant)] if variant else [])
    # One Cast outweighs all the small terms, which break ties: cast as late as possible.
    picks = cheapest(Problem(options, lambda ref, *_: 4 * count**2 - 2 * places[ref.node]), context.warn)
    return {id: variant for id, (variant, _) in candidates.items() if options[id][picks[id]].cost}


def _warnings(graph: Graph, plan: PrecisionPlan, context: Context) -> Iterator[Diagnostic]:
    options = context.options
    lacking = [why for kind, why in plan.kept.values() if kind is Reason.NO_KERNEL]
    if lacking and not plan.lowered and options.precision not in ("mixed", "score"):
        yield no_effect(f"the precision {options.precision}", f"No node was lowered: {lacking[0]}.")
    plain = replace(options, keep_dtype=KeepDtype(), modify_mixlist=MixList())
    if plain != options:
        if options.precision == "score":  # a second search would take too long
            plain = replace(plain, precision="fp16")
        usually = plan_by_lists(graph, replace(context, options=plain))
        yield from unused_overrides(graph, options, plan.lowered, usually.lowered)


def dtype_option(cost: float, variant: NodeVariant) -> Option[DType]:
    node = variant.node
    reads = [(ref, desc.dtype) for ref, desc in zip(node.inputs, variant.inputs, strict=True) if ref and desc]
    return Option(cost, reads, {Ref(node.id, i): d.dtype for i, d in enumerate(node.outputs or ()) if d})
