"""`quantize`: under `--precision int8`, which tensors are rounded to 8 bits, and how.

    x ─ Conv ─ y    →    x ─ Quantize ─ Dequantize ─ Conv ─ y
    w ───┘                         w₈ ─ Dequantize ───┘

1. The graph runs on the calibration inputs, and each layer's input is counted in a histogram.
2. Each histogram gives a range (ranges.py). Weights get a scale for each output channel, and
   biases make up for the weights' rounding (bias.py).
3. Layers that int8 would slow down on the device stay in float16 (speed.py).
4. The most harmful layers go back too, until other inputs (held_out.py) meet the error budget (search.py).
5. The others get their conversions. The graph still computes in floats: `fuse_int8` makes them integers.

Sizes are still open here, so one calibration serves for all sizes.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from compiler_core.backend.unused_options import no_effect
from compiler_core.context import Context
from compiler_core.execute.buffers import tied_to_buffers
from compiler_core.execute.interpreter import Interpreter
from compiler_core.ir import Array, Graph, Node, Ref
from compiler_core.metadef import Code, Diagnostic, Severity, Value
from compiler_core.passes.base import Pass
from compiler_core.rewrite import Editor, Reason, Refusal, RefusedError, Tensor

from .bias import ChannelMeans, corrected_bias
from .evidence import KEY, Evidence
from .held_out import split
from .layers import LAYER_OPS, IntegerWeight, Layer, as_layer, is_quantized
from .ranges import CalibrationHistogram
from .scheme import BIASES, QUANTIZE, RESIDUALS, Scheme
from .search import STARTS_AT, FallbackOutcome, FallbackSearch
from .speed import SLOWER


class Quantize(Pass):
    """Under the precision int8, calibrates ranges and rounds the layers that gain, within the budget."""

    name = "quantize"
    rules = (QUANTIZE, BIASES, RESIDUALS, SLOWER)

    def run(self, editor: Editor, context: Context) -> None:
        if context.options.precision != "int8" or not context.is_enabled(QUANTIZE.name):
            return
        graph, layers = editor.freeze(), _layers(editor, context)
        if layers:
            examples = context.examples(graph)
            sets, checked = split(graph, examples.ordered(graph), context)
            histograms, means = _calibrate(graph, layers, sets, context)
            for id in [id for id, layer in layers.items() if not histograms[layer.data].is_finite]:
                _refuse(
                    editor, layers.pop(id).node, Reason.WRONG_VALUE, "its input holds an infinity or a NaN"
                )
        if not layers:
            if not any(
                node.op.endswith(("QuantizeLinear", "QLinearConv", "QLinearMatMul")) for node in graph
            ):
                why = next((each.message for each in editor.log.refusals), "it has no Conv, Gemm or MatMul")
                editor.report(no_effect("the precision int8", f"No layer was quantised: {why}."))
            return
        method = context.options.ranges
        if context.is_enabled(BIASES.name):
            layers = {id: replace(x, bias=corrected_bias(x, means[id], graph)) for id, x in layers.items()}
        grids = {layer.data: histograms[layer.data].grid(method) for layer in layers.values()}
        scheme = Scheme(graph, layers, grids, context.is_enabled(RESIDUALS.name))
        search = FallbackSearch(scheme, checked, context)
        outcome = search.run()
        evidence = Evidence(
            scheme, histograms, means, outcome, method, len(sets), bool(examples.why_generated)
        )
        editor.log.details[KEY] = evidence
        scheme.without(evidence.returned).install(editor)
        for id in evidence.returned:
            reason = Reason.NO_GAIN if id in outcome.slower else Reason.WRONG_VALUE
            _refuse(editor, graph[id], reason, outcome.slower.get(id) or why_returned(id, outcome))
        for warning in (*examples.warnings(), *_warnings(outcome, search.seconds)):
            editor.report(warning)


def _refuse(editor: Editor, node: Node, reason: Reason, message: str, at: int | None = None) -> None:
    at = node.id if at is None else at
    editor.log.refusals.append(Refusal(QUANTIZE.name, reason, message, node.id, at, (node.id,)))


def _layers(editor: Editor, context: Context) -> dict[int, Layer]:
    layers: dict[int, Layer] = {}
    weights: dict[tuple[Ref, int], IntegerWeight] = {}
    stateful = tied_to_buffers(editor.freeze())
    for node in editor.freeze().walk():
        context.cancel.check()
        if node.op not in (*LAYER_OPS, "ConvTranspose"):
            continue
        if node.id not in editor.nodes:
            _refuse(editor, node, Reason.NO_KERNEL, "layers inside control flow and calls are not calibrated")
        elif node.id in stateful:
            message = "its values come from a buffer or go into one, and calibration sees only first runs"
            _refuse(editor, node, Reason.EFFECT, message)
        elif context.registry.is_outdated(node):
            _refuse(editor, node, Reason.NO_KERNEL, f"it has kept opset {node.opset}")
        elif not is_quantized(root := Tensor.at(editor, Ref(node.id))):
            try:
                layers[node.id] = as_layer(root, context, weights)
            except RefusedError as refused:
                _refuse(editor, node, refused.reason, str(refused), refused.at)
    return layers


def _calibrate(
    graph: Graph, layers: Mapping[int, Layer], sets: Sequence[list[Value]], context: Context
) -> tuple[dict[Ref, CalibrationHistogram], dict[int, Array]]:
    """The histogram and the channels' means of each layer's input."""
    histograms = {layer.data: CalibrationHistogram() for layer in layers.values()}
    counters = {layer.data: id for id, layer in layers.items()}  # one of its readers counts a tensor
    counted = {id: histograms[ref] for ref, id in counters.items()}
    means = {id: ChannelMeans(layer) for id, layer in layers.items()}

    def observe(node: Node, inputs: list[Value], outputs: list[Value]) -> None:
        if node.id in means:
            with np.errstate(invalid="ignore"):  # the histogram tells of what is not finite
                means[node.id].add(inputs[0])
        if node.id in counted:
            counted[node.id].add(inputs[0])

    for number, inputs in enumerate(sets):
        context.progress(STARTS_AT * number / len(sets), f"Calibrating on set {number + 1} of {len(sets)}")
        Interpreter(context.registry, context.options.seed, context.cancel, observe).run(graph, inputs)
    return histograms, {id: each.values for id, each in means.items()}


def why_returned(id: int, outcome: FallbackOutcome) -> str:
    if id not in outcome.estimates:
        return "it stays in float16, as time ran out before its harm was known"
    if id in outcome.alone:
        harm = f"alone in int8 it moves the outputs by {outcome.alone[id]:.2g}"
    else:
        harm = f"in int8 it moves the outputs by about {outcome.estimates[id].harm:.2g}"
    place = f"it is number {outcome.ranking.index(id) + 1} in harm"
    return f"it went back to float16 to meet the error budget of {outcome.budget:g}: {place}, and {harm}"


def _warnings(outcome: FallbackOutcome, seconds: float) -> Iterator[Diagnostic]:
    def warning(code: Code, message: str, hint: str) -> Diagnostic:
        return Diagnostic(code, message, hint=hint, severity=Severity.WARNING)

    budget = f"the error budget of {outcome.budget:g}"
    if outcome.timed_out:
        state = f"{budget} is met, but perhaps more layers could be int8"
        state = state if outcome.is_met else f"it is not known whether {budget} is met"
        state = state if outcome.is_met or outcome.estimates else "no layer was quantised"
        message = f"the search for int8 layers ran out of its {seconds:g} s: {state}"
        yield warning(Code.TIME_LIMIT, message, "Give it longer with --search-seconds.")
    elif outcome.trial and not outcome.is_met:
        off = f"the outputs may be {outcome.trial.bound:.2g} off"
        message = f"{budget} cannot be met: with no layer in int8, {off}, going by {outcome.trial.inputs}"
        yield warning(Code.BUDGET_MISSED, message, "Raise --error-budget, or use --precision origin.")
    elif outcome.returned == len(outcome.ranking):
        yield no_effect("the precision int8", _why_none(outcome))


def _why_none(outcome: FallbackOutcome) -> str:
    if not outcome.cut:
        return f"No layer is faster in int8 on this device. To quantise anyway, use --disable {SLOWER.name}."
    layers = "No layer that is faster in int8" if outcome.slower else "No layer"
    together = f"together they may be {outcome.trials[0].bound:.2g} off"
    return f"{layers} fits the error budget of {outcome.budget:g}; {together}. Raise --error-budget."
