"""`--precision score`: `assign_precision`, with measurements in the place of its lists."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from compiler_core.backend.delegation import what_does_not_pay
from compiler_core.backend.device_residency import resident_nodes
from compiler_core.backend.precision.fp16_eligibility import FULL, in_half, must_be_exact
from compiler_core.backend.precision.mixlist import usual_list
from compiler_core.backend.precision.overrides import GREY
from compiler_core.backend.precision.range_analysis import RangeAnalysis
from compiler_core.backend.variants import NodeVariant
from compiler_core.context import Context
from compiler_core.ir import DType, Graph
from compiler_core.options import MixList
from compiler_core.passes.precision.assign_precision import (
    LOWER,
    AssignPrecision,
    PrecisionPlan,
    levels,
    plan_by_lists,
    trial_graph,
    why_kept,
    with_options,
)
from compiler_core.rewrite import Editor, Reason
from compiler_core.target import NoKernel

from .search import ScoreProblem, Scores, choose_by_score
from .weights import ScoreWeights


@dataclass(frozen=True)
class AssignPrecisionByScore(AssignPrecision):
    """Gives each node the dtype that scores best on speed, accuracy, headroom and hardware support."""

    weights: ScoreWeights = field(default_factory=ScoreWeights)

    def plan(self, editor: Editor, context: Context) -> PrecisionPlan:
        if not context.is_enabled(LOWER.name):
            return PrecisionPlan()
        plan, scores = _plan_by_score(editor.freeze(), self.weights, context)
        editor.log.details["score"] = scores
        for warning in scores.warnings:
            editor.report(warning)
        return plan


def _plan_by_score(graph: Graph, weights: ScoreWeights, context: Context) -> tuple[PrecisionPlan, Scores]:
    plan, resident, exact = PrecisionPlan(), resident_nodes(graph), must_be_exact(graph, context)
    halves: dict[int, dict[DType, NodeVariant]] = {}
    for each in levels(graph):
        halves |= _halves(each, context, plan, resident, exact)

    def variants_of(chosen: Mapping[int, DType]) -> dict[int, NodeVariant]:
        return {id: halves[id][dtype] for id, dtype in chosen.items() if dtype is not FULL}

    def lowered(chosen: Mapping[int, DType]) -> Graph:
        return trial_graph(graph, variants_of(chosen), context)

    mixed = plan_by_lists(
        graph, with_options(context, precision="mixed", placement="all", modify_mixlist=MixList())
    )
    usual = {id: DType.FLOAT16 for id in mixed.lowered if DType.FLOAT16 in halves.get(id, ())}
    doubts = {id: f"{why}, and generated inputs prove nothing" for id, (_, why) in mixed.kept.items()}
    analysis = RangeAnalysis(graph, context.registry, lambda node: usual_list(node, context.registry))
    unfit = {id: analysis.reasons[id] for id in analysis.unfit}
    scores = choose_by_score(ScoreProblem(graph, halves, usual, doubts, unfit, lowered, weights), context)
    plan.lowered = variants_of(scores.chosen)
    plan.kept |= {id: (Reason.NO_GAIN, scores.why(id)) for id in halves if id not in plan.lowered}
    return plan, scores


def _halves(
    graph: Graph, context: Context, plan: PrecisionPlan, resident: set[int], exact: dict[int, str]
) -> dict[int, dict[DType, NodeVariant]]:
    """Each candidate in each half type that it has a kernel for. `plan` learns why the others are none."""
    halves: dict[int, dict[DType, NodeVariant]] = {}
    for node in graph.operators:
        context.cancel.check()
        tried = {dtype: in_half(node, dtype, graph, context) for dtype in (DType.FLOAT16, DType.BFLOAT16)}
        variants = {dtype: each for dtype, each in tried.items() if isinstance(each, NodeVariant)}
        if not variants:
            if isinstance(lacking := tried[DType.FLOAT16], NoKernel):
                plan.kept[node.id] = Reason.NO_KERNEL, lacking.reason
        elif why := why_kept(node, context, lambda node: GREY, exact, {}):
            plan.kept[node.id] = why
        else:
            halves[node.id] = variants
    if context.options.placement == "cost":
        first = {id: next(iter(variants.values())) for id, variants in halves.items()}
        for id, reason in what_does_not_pay(graph, context, first, resident).items():
            if halves.pop(id, None):
                plan.kept[id] = Reason.NO_GAIN, reason
    return halves
