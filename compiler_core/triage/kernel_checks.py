"""Checks the source against the tensors that a device's kernels have dumped, and says what to try."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..adapters.recorded_kernels import FUSION_SWITCHES, KEEP_DTYPE, DeviceRecords
from ..execute.distances import describe
from ..ir import DType, Node, Ref
from ..options import TOLERANCE
from ..support.errors import PasslensError
from .findings import OF_PRECISION
from .localise.conversions import range_fault
from .localise.kernels import CHECK_AIPP, DUMP_MORE, KernelRun
from .outputs import OutputChecks, Outputs, furthest
from .regions.values import Run, Values
from .report import Culprit, Kind

DEVICE = "the device that dumped the tensors"
PASS_MARK = 0.05  # the relative distance up to which Huawei's own comparison passes an output
MOST_NAMED = 3
MOST_ROUNDING = 5  # kernels to keep in float32, where only rounding adds up

_ADVICE = {
    KEEP_DTYPE: "Convert the model again with this as --keep_dtype; --write-keep-dtype FILE saves it:",
    FUSION_SWITCHES: "Convert the model again with this as --fusion_switch_file; --write-fusion-switch FILE "
    "saves it:",
}
_NO_REUSE = "Convert the model again with --disable_reuse_memory=1. If that cures it, tell the chip's makers."
_REPORT_IT = "No option steers an inserted conversion. Report this kernel to the chip's makers."


def check_kernels(outputs: OutputChecks, device: DeviceRecords) -> Outputs:
    """Gives the outputs that are among the dumps."""
    graphs, findings, graph = outputs.graphs, outputs.findings, outputs.first.graph
    inputs = dict(zip(map(Ref, graph.inputs), graphs.entry(0).inputs, strict=True))
    tolerance = outputs.tolerance if outputs.request.is_strict else None
    run = KernelRun(graphs.judge, graph, graphs.origin(0), inputs, device, tolerance)
    graphs.progress(1, "Checking each kernel")
    with np.errstate(all="ignore"):  # a wrong kernel may have written any bits
        run.check()
    if not run.records and not run.guilty:
        raise PasslensError(_nothing_paired(run))
    outputs.tolerance = max(outputs.tolerance, TOLERANCE) if tolerance is None else tolerance
    source = outputs.source
    got = {
        x: y.reshape(source[x].shape)
        for x, y in run.outputs().items()
        if x in source and y.size == source[x].size
    }
    findings.notes.append(
        f"{len(run.records):,} outputs of {len(device.kernels):,} dumped kernels were compared, "
        f"allowing for the rounding of {run.precision}"
    )
    if not findings.culprit:
        _check_rounding(outputs, run, got)
        _note_gaps(outputs, run)
    if findings.culprit:
        findings.culprit = _with_advice(findings.culprit, outputs, run)
    return got


def _nothing_paired(run: KernelRun) -> str:
    kernel, reason = next(iter(run.left_out.items()), (None, ""))
    theirs, ours = [x.name for x in run.device.kernels], list(run.device.own_names.values())
    if not theirs:
        return "the dumps hold no kernel's outputs; dump the run again with dump_mode set to all"
    if kernel and kernel.pairings:
        return f"no dumped tensor can be compared: of the kernel {kernel.name}, {reason}"
    return (
        f"no dumped kernel is one of this model: they are called {_some(theirs)}, and its nodes {_some(ours)}"
    )


def _check_rounding(outputs: OutputChecks, run: KernelRun, got: Outputs) -> None:
    """Each kernel only rounds, and yet the outputs may be useless."""
    name, apart = furthest(got, outputs.source)
    if apart <= outputs.tolerance or run.device.is_quantized:
        return
    message = f"each kernel only rounds, but {name} {describe(got[name], outputs.source[name])}"
    if apart <= PASS_MARK and not outputs.request.is_strict:
        outputs.findings.notes.append(f"{message}; --tolerance makes that a finding")
        return
    worst = sorted(run.records, key=lambda each: -each.distance)[:MOST_ROUNDING]
    nodes = [term.node for each in worst for term in each.check.old if not term.is_fixed]
    outputs.findings.blame(
        run.origin, Kind.ROUNDING, message, nodes, name, region=run.evidence(worst[0].check)
    )


def _note_gaps(outputs: OutputChecks, run: KernelRun) -> None:
    """A kernel without a record of its own is checked with the next that has one, if there is such."""
    findings, kernels = outputs.findings, run.device.kernels
    if nodes := run.unreached:
        findings.skip(run.origin, "no dump holds the results of these nodes, nor any that follow them", nodes)
    if run.device.is_quantized:
        findings.skip(run.origin, "the chip computes in int8, so only a gross fault would have shown")
    paired = [place for place, x in enumerate(kernels) if not x.converts and x not in run.left_out]
    last = set(kernels[max(paired, default=0) :])
    unexplained = dict.fromkeys(
        run.conversions.unexplained, "no earlier dump holds the tensor that it converts"
    )
    for kernel, reason in (run.left_out | unexplained).items():
        if kernel in last:
            findings.skip(run.origin, f"the kernel {kernel.name} was left out: {reason}")
    if earlier := [each.name for each in run.left_out if each not in last]:
        findings.notes.append(f"{_some(earlier)} could be checked only with the kernels that follow")


def _with_advice(culprit: Culprit, outputs: OutputChecks, run: KernelRun) -> Culprit:
    kernel, graph = run.guilty, run.graph
    if culprit.advice == DUMP_MORE:
        return culprit
    culprit = replace(culprit, kernel=kernel.name if kernel else None)
    if culprit.advice == CHECK_AIPP:
        return culprit
    if culprit.kind is Kind.MEMORY_CORRUPTED:
        return replace(culprit, advice=_NO_REUSE)
    is_of_precision = culprit.kind in OF_PRECISION
    if kernel and kernel.converts and not is_of_precision:
        return replace(culprit, advice=_REPORT_IT)
    members = set(kernel.members if kernel else ())
    nodes = [node for node in graph.operators if node.name in culprit.nodes or node.id in members]
    if culprit.kind is Kind.OVERFLOW:
        nodes = _until_back_in_range(nodes, outputs)
    names = "".join(f"{run.device.own_names.get(node.name, node.name)}\n" for node in nodes)
    files = {FUSION_SWITCHES: kernel.unfused if kernel and not is_of_precision else "", KEEP_DTYPE: names}
    if not (files := {option: text for option, text in files.items() if text}):
        return replace(culprit, advice=_REPORT_IT)
    first = next(iter(files))
    return replace(culprit, advice=_ADVICE[first], workaround=files[first].rstrip(), files=files)


def _until_back_in_range(nodes: Sequence[Node], outputs: OutputChecks) -> list[Node]:
    """It is no use to keep a node wide if its result is narrowed while it is still too large."""
    graph, graphs = outputs.first.graph, outputs.graphs
    run = Run.of(graph, graphs.origin(0), graphs.entry(0).inputs, Values(outputs.context.interpreter))
    kept = {node.id for node in nodes}
    for node in (node for node in graph.operators if node.id in kept):
        tensors = [run.tensors[Ref(node.id, index)] for index, name in enumerate(node.tensor_names) if name]
        run.compute(Ref(node.id, each.output) for each in tensors)
        if any(run.values.has(x) and range_fault(run.values.read(x), DType.FLOAT16) for x in tensors):
            kept.update(graph.users[node.id])
    return [node for node in graph.operators if node.id in kept]


def _some(names: Sequence[str]) -> str:
    more = f" and {len(names) - MOST_NAMED:,} more" if len(names) > MOST_NAMED else ""
    return ", ".join(names[:MOST_NAMED]) + more
