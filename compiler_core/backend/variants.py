"""The ways in which the device could run a node. The passes try these before they change anything."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from ..context import Context
from ..ir import DType, Format, Node, Placement, TensorDesc
from ..ir.handles import is_buffer, opened
from ..metadef import Tier, Trait
from ..metadef.checks import check_inputs
from ..metadef.validation import validate_node
from ..support.errors import UnsupportedError
from ..target import CUBE, LINK, SCALAR, VECTOR, Inputs, KernelChoice, NoKernel, OperandLayout
from .device_residency import STRUCTURE, is_resident
from .kv_cache import is_cache
from .views import bytes_agree

AIPP = "aipp"  # the unit of what the image preprocessor does
FORMAT = "_format"  # the attribute that fixes a result's format

WHY_THIS_UNIT = {
    CUBE: "it does many products for each byte that it loads, which is the cube's work",
    VECTOR: "it does a few operations for each element, which is the vector unit's work",
    SCALAR: "it is too small or too irregular for the vector unit",
    LINK: "it moves tensors between devices",
}


@dataclass(frozen=True)
class NodeVariant:
    """A valid node with the descriptors that it would read."""

    node: Node
    inputs: Inputs

    @staticmethod
    def of(node: Node, inputs: Inputs, context: Context) -> NodeVariant | None:
        """None if the op does not take such inputs."""
        if any(desc and is_buffer(desc) and desc.lowered_from for desc in inputs):
            return None  # a buffer outlives the program, so it keeps the dtype that it was created with
        node, _ = validate_node(node, inputs, context.registry)
        return None if node.outputs is None else NodeVariant(node, inputs)

    def with_placement(self, placement: Placement) -> NodeVariant:
        return NodeVariant(replace(self.node, placement=placement), self.inputs)


def runs_kernel(node: Node) -> bool:
    return node.placement is not None and node.placement.unit in (CUBE, VECTOR, SCALAR)


def uses_links(node: Node) -> bool:
    return node.placement is not None and node.placement.unit == LINK


def is_on_device(node: Node) -> bool:
    """Whether it reads and writes its tensors in the device's memory."""
    return runs_kernel(node) or uses_links(node) or is_resident(node) or is_cache(node)


def placed(kernel: KernelChoice, old: Placement | None = None) -> Placement:
    """The placement for a kernel, in the same subgraph as `old`."""
    return replace(
        old or Placement(kernel.unit),
        unit=kernel.unit,
        kernel=kernel.name,
        reason=WHY_THIS_UNIT.get(kernel.unit, ""),
        time_us=kernel.time_us,
        workspace_bytes=kernel.workspace_bytes,
    )


def can_be_view(node: Node, inputs: Inputs, context: Context) -> bool:
    if Trait.VIEW not in context.registry.traits(node, inputs) or node.after or any(node.tensor_names[1:]):
        return False
    return inputs[0] is not None and bytes_agree(inputs[0], node.desc())


def why_never_on_device(node: Node, inputs: Inputs, context: Context) -> str:
    """What keeps a node off any device, whatever its kernels. Empty if nothing does."""
    if node.bodies and Trait.SEALED not in context.registry.of(node).op.traits:
        return "the host runs control flow, and launches the kernels inside"
    if node.op in STRUCTURE:
        return "it is no kernel"
    for desc in filter(None, (*map(opened, inputs), *(node.outputs or ()))):
        if desc.container:
            return f"it handles {'an' if desc.container[0] == 'optional' else 'a'} {desc.container[0]}"
        if not desc.is_static:
            return "the size of one of its tensors depends on values"
        if desc.dtype is DType.STRING:
            return "it handles strings"
    if context.registry.of(node).tier is Tier.FALLBACK:
        return f"{node.op} is a fallback op, which only the host computes"
    return ""


def any_kernel(node: Node, inputs: Inputs, context: Context) -> KernelChoice | NoKernel:
    """The kernel for the node as it is, or else one that needs another layout."""
    if reason := why_never_on_device(node, inputs, context):
        return NoKernel(reason)
    metadef = context.registry.of(node)
    try:
        metadef.op.require_native(metadef.site(node, inputs))
    except UnsupportedError as error:
        return NoKernel(f"only the host computes {error.what}")
    kernel = context.target.kernel_for(node, inputs)
    if isinstance(kernel, KernelChoice) or not layouts_are_chosen(context):
        return kernel
    return next((found for _, found in in_layouts(node, inputs, context)), kernel)


def fastest_kernel(node: Node, inputs: Inputs, context: Context) -> KernelChoice | None:
    """In whichever layout suits it best."""
    if not isinstance(kernel := any_kernel(node, inputs, context), KernelChoice):
        return None
    packed = in_layouts(node, inputs, context) if layouts_are_chosen(context) else ()
    return min([kernel, *(each for _, each in packed)], key=lambda each: each.time_us)


def layouts_are_chosen(context: Context) -> bool:
    return context.options.layout != "nd" and all(map(context.is_enabled, ("assign_layout", "pack_region")))


def in_layouts(node: Node, inputs: Inputs, context: Context) -> Iterator[tuple[NodeVariant, KernelChoice]]:
    """The node in each packed layout that both its schema and one of the device's kernels take."""
    if not node.outputs or not node.outputs[0] or any(d and not d.elements for d in (*inputs, *node.outputs)):
        return
    if any(map(is_buffer, inputs)):
        return
    for layout in context.target.layouts(node, inputs):
        if not all(format.is_plain for format in (*layout.inputs, layout.output)):
            variant = in_layout(node, inputs, layout, context)
            if variant and isinstance(
                kernel := context.target.kernel_for(variant.node, variant.inputs), KernelChoice
            ):
                yield variant, kernel


def in_layout(node: Node, inputs: Inputs, layout: OperandLayout, context: Context) -> NodeVariant | None:
    formats: Sequence[Format] = (*layout.inputs, *[Format.ND] * len(inputs))
    stored = [*zip(inputs, formats, strict=False), (node.desc(), layout.output)]
    if not all(desc is None or format.fits_rank(desc.rank) for desc, format in stored):
        return None
    groups = node.attrs.get("group", 1)
    packed = [desc and _stored_as(desc, format, groups) for desc, format in stored[:-1]]
    metadef = context.registry.of(node)
    if any(check_inputs(node, metadef, packed)):
        return None
    # A format changes no shape or dtype, so there is no need to infer anything again.
    others = (node.outputs or ())[1:]
    if node.op == "Split":  # its results are alike, where another op's later ones are statistics or indices
        parts = tuple(desc and _stored_as(desc, layout.output, 1) for desc in node.outputs or ())
        return NodeVariant(replace(node, outputs=parts), packed)
    result = _stored_as(node.desc(), layout.output, 1)
    node = replace(node, outputs=(result, *others))
    usual = metadef.op.output_format(metadef.site(node, packed), result.logical)
    if others or _name(usual) != _name(layout.output):  # the kernel converts on the way
        node = node.with_attrs(**{FORMAT: _name(layout.output)})
    return NodeVariant(node, packed)


def _name(format: Format) -> str:
    return (Format.ND if format.is_plain else format).value


def _stored_as(desc: TensorDesc, format: Format, groups: int) -> TensorDesc:
    return desc if format.is_plain else desc.lower(format=format, groups=groups)
