"""`assign_layout`: the format in which each tensor is stored.

    x ─ Conv ─ Relu ─ Conv ─ y    →    x ─ TransData ─ Conv ─ Relu ─ Conv ─ TransData ─ y
                                                       └─── NC1HWC0 ────┘

The cube is fastest on packed tensors, but packing takes a kernel of its own. What is best for one node
depends on its neighbours, so the whole graph is decided at once:

1. The device lists the layouts in which it takes each node, and their times. In some, the kernel reads one
   format and writes another, and so converts for nothing. A view may keep any format in which its bytes
   stay where they are.
2. `backend/solver/choices.py` finds the least sum of kernel times and conversion times.
3. Each connected region is packed in one rewrite, with TransData at its border. Weights need none.
"""

import itertools
import math
from dataclasses import replace
from functools import cache

from compiler_core.backend.conversions import (
    Converter,
    Storage,
    editors,
    place_conversion,
    regions,
    with_cost,
)
from compiler_core.backend.solver.choices import Option, Problem, cheapest, greedy
from compiler_core.backend.unused_options import no_effect
from compiler_core.backend.variants import (
    AIPP,
    NodeVariant,
    in_layout,
    in_layouts,
    layouts_are_chosen,
    placed,
    runs_kernel,
)
from compiler_core.backend.views import bytes_agree, is_view
from compiler_core.context import Context
from compiler_core.ir import CONSTANT, INPUT, Format, Graph, Node, Placement, Ref, TensorDesc
from compiler_core.metadef import Family
from compiler_core.passes.base import Pass
from compiler_core.rewrite import Editor, Reason, Refusal, Rule
from compiler_core.target import HOST, KernelChoice, OperandLayout

SMALL_CHANNEL = "_aipp"  # the attribute that tells a convolution that its image comes from the preprocessor
IMAGE_CHANNELS = 4
BY_AIPP = Placement(AIPP, reason="the image preprocessor does it on the way in")
# Ties go to fewer conversions, then to later ones, which leave a cube op its epilogue, then to plain formats.
LATER_US, PLAINER_US = 1e-4, 1e-9
LAST_RESORT_US = 1e6


def use_aipp(editor: Editor, convolution: Node, conversions: list[Node]) -> None:
    """Leaves an image's conversion to the chip's preprocessor, which packs its few channels tightly for
    the first convolution."""
    editor.put(convolution.with_attrs(**{SMALL_CHANNEL: 1}))
    for node in conversions:
        editor.place(node.id, BY_AIPP, with_cost(node.note, BY_AIPP))


def pack_region(converter: Converter, region: dict[int, NodeVariant]) -> None:
    """Stores a connected region's tensors in the formats that its kernels are fastest in. Its weights are
    packed at compile time, and other tensors get a TransData where formats disagree."""
    converter.install(region)


USE_AIPP, PACK = Rule.of(use_aipp), Rule.of(pack_region)


class AssignLayout(Pass):
    """Chooses each tensor's format so that kernels and conversions together take the least time."""

    name = "assign_layout"
    rules = (USE_AIPP, PACK)

    def run(self, editor: Editor, context: Context) -> None:
        images = _route_images(editor, context) if context.options.aipp else set()
        for each in editors(editor) if layouts_are_chosen(context) else ():
            _assign(each, images, context)


def _route_images(editor: Editor, context: Context) -> set[Ref]:
    """The tensors that the preprocessor delivers, in whatever format is wanted."""
    images: set[Ref] = set()
    for node in editor.freeze().operators if context.is_enabled(USE_AIPP.name) else ():
        ref = node.inputs[0] if node.inputs else None
        if not ref or not runs_kernel(node) or context.registry.of(node).op.family is not Family.CONVOLUTION:
            continue
        conversions, source = [], editor[ref.node]
        while source.op in ("Cast", "Transpose", "QuantizeLinear") and source.inputs[0]:
            conversions.append(source)
            source = editor[source.inputs[0].node]
        image = editor.desc(ref)
        if source.op == INPUT and image.rank == 4 and image.sizes[1] <= IMAGE_CHANNELS:
            use_aipp(editor, node, conversions)
            editor.commit(USE_AIPP.name, USE_AIPP.source, node.id)
            images.add(ref)
    if not images:
        hint = (
            f"It needs a convolution on the device that reads an input of at most {IMAGE_CHANNELS} channels."
        )
        editor.report(no_effect("aipp", hint))
    return images


def _assign(editor: Editor, images: set[Ref], context: Context) -> None:
    graph = editor.freeze()
    places = {id: place for place, id in enumerate(graph.nodes)}

    def place(ref: Ref, have: TensorDesc, want: TensorDesc) -> Placement | None:
        return BY_AIPP if ref in images else place_conversion(have, want, context)

    @cache  # the layers of a model repeat, and so do their descriptors
    def conversion_us(desc: TensorDesc, have: Storage, want: Storage) -> float:
        placement = place_conversion(have.applied_to(desc), want.applied_to(desc), context)
        return placement.time_us if placement else math.inf

    def convert(ref: Ref, have: Storage, want: Storage) -> float:
        time_us = 0.0 if ref in images else conversion_us(graph.desc(ref), have, want)
        return time_us + LATER_US * (2 - places[ref.node] / len(places))

    variants = _variants(graph, context)
    problem = Problem(
        {id: list(map(_option, each, itertools.count())) for id, each in variants.items()}, convert
    )
    picks = greedy(problem) if context.options.layout == "greedy" else cheapest(problem, context.warn)
    if math.isinf(problem.total(picks)):  # greed can end in a format that nothing converts
        picks = dict.fromkeys(picks, 0)
    chosen = {id: each[picks[id]] for id, each in variants.items()}
    converter = Converter(editor, context, place=place)
    changed = {id: each for id, each in chosen.items() if picks[id] or each.node != graph[id]}
    for region in regions(changed, graph):
        pack_region(converter, region)
        editor.commit(PACK.name, PACK.source, next(iter(region)))
    editor.log.refusals += filter(None, (_refusal(chosen[id], each) for id, each in variants.items()))


def _variants(graph: Graph, context: Context) -> dict[int, list[NodeVariant]]:
    """For each node its layouts, with their placements. The first is the plain one."""
    variants = {node.id: _kernel_variants(node, graph, context) for node in graph if node.op != CONSTANT}
    descs = (d for each in variants.values() for v in each for d in (*v.inputs, *(v.node.outputs or ())) if d)
    formats = sorted({desc.format for desc in descs} - {Format.NCHW, Format.FRACTAL_Z})
    for node in filter(is_view, graph):
        variants[node.id] += _packed_views(node, graph, formats, context)
    return variants


def _kernel_variants(node: Node, graph: Graph, context: Context) -> list[NodeVariant]:
    context.cancel.check()
    plain = NodeVariant(node, graph.input_descs(node))
    if not runs_kernel(node):
        return [plain]

    def on(variant: NodeVariant, kernel: KernelChoice) -> NodeVariant:
        placement = placed(kernel, node.placement)
        return NodeVariant(
            replace(variant.node, placement=placement, note=with_cost(node.note, placement)), variant.inputs
        )

    kernel = context.target.kernel_for(node, plain.inputs)
    if isinstance(kernel, KernelChoice):
        plain = on(plain, kernel)
    else:
        reason = f"{kernel.reason}, and its tensors cannot be converted"
        plain = plain.with_placement(Placement(HOST, reason=reason))
    return [plain, *itertools.starmap(on, in_layouts(node, plain.inputs, context))]


def _packed_views(node: Node, graph: Graph, formats: list[Format], context: Context) -> list[NodeVariant]:
    inputs, result = graph.input_descs(node), node.desc()
    source = inputs[0]
    if source is None or not result.elements:
        return []
    layouts = [
        OperandLayout((before,), after)
        for before, after in itertools.product(formats, formats)
        if not (before.is_plain and after.is_plain)
        and before.fits_rank(source.rank)
        and after.fits_rank(result.rank)
        if bytes_agree(source.lower(format=before), result.lower(format=after))
    ]
    return [variant for layout in layouts if (variant := in_layout(node, inputs, layout, context))]


def _option(variant: NodeVariant, index: int) -> Option[Storage]:
    node = variant.node
    reads = [
        (ref, Storage.of(desc)) for ref, desc in zip(node.inputs, variant.inputs, strict=True) if ref and desc
    ]
    writes = {Ref(node.id, i): Storage.of(desc) for i, desc in enumerate(node.outputs or ()) if desc}
    return Option(_time_us(variant) + PLAINER_US * bool(index), reads, writes)


def _time_us(variant: NodeVariant) -> float:
    placement = variant.node.placement
    return 0.0 if placement is None else LAST_RESORT_US if placement.unit == HOST else placement.time_us


def _refusal(chosen: NodeVariant, variants: list[NodeVariant]) -> Refusal | None:
    """Explains a node that does not run in its fastest layout."""
    fastest, id = min(variants, key=_time_us), chosen.node.id
    if _time_us(chosen) - _time_us(fastest) < 0.05:
        return None
    formats = ", ".join(desc.format for desc in fastest.inputs if desc)
    message = (
        f"as ({formats}) → {fastest.node.desc().format} it would take {_time_us(fastest):.1f} µs in place of"
        f" {_time_us(chosen):.1f} µs, but the conversions around it would cost more"
    )
    return Refusal(PACK.name, Reason.NO_GAIN, message, id, id, (id,))
