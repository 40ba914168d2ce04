"""`normalize`: differences between opsets end here.

    opset 11:  y = Unsqueeze(x) {axes: [0]}       →      y = Unsqueeze(x, [0])
    opset 11:  y = Softmax(x) {axis: 1}           →      y = Reshape(Softmax(Flatten(x)), Shape(x))

Each rule replaces a node whose op has changed. Most ops have only gained dtypes, or attributes whose
defaults keep the old meaning, so one last rewrite relabels all the other nodes. A node that is invalid,
or that the current version cannot express, keeps its opset: it still runs, but no later rule touches it.
"""

from typing import Any

import numpy as np

from compiler_core.context import Context
from compiler_core.ir import Node, Ref
from compiler_core.metadef import Tier, checks
from compiler_core.metadef.changed_defaults import outdated_defaults
from compiler_core.ops.resize import REMOVED_MODE
from compiler_core.passes.base import Pass
from compiler_core.rewrite import (
    Builder,
    Editor,
    Pattern,
    Reason,
    RefusedError,
    Rule,
    Tensor,
    any_of,
    apply_rules,
    require,
    rule,
    var,
)

from .inline import inline_calls


def _before(opset: int, *ops: str) -> Pattern:
    return any_of(ops, "x").where(lambda root: _is_before(root, opset))


def _is_before(root: Tensor, opset: int) -> bool:
    return root.node.opset is not None and root.node.opset < opset


def _renewed(g: Builder, root: Tensor, *inputs: Tensor | None, **changes: Any) -> list[Tensor]:
    """The root's op in its current version, with those of its attributes that still exist."""
    current = g.editor.registry.find(root.op)
    kept = {name: value for name, value in root.node.attrs.items() if current and name in current.defaults}
    return g.add_many(root.op, len(root.node.tensor_names), *inputs, **(kept | changes))


def _moved(root: Tensor) -> dict[int, Any]:
    metadef, inputs = root.editor.registry.of(root.node), root.inputs
    return metadef.moved_inputs(root.node, inputs[0].dtype) if inputs and inputs[0] else {}


def _has_moved_attributes(root: Tensor) -> bool:
    return bool(root.editor.registry.of(root.node).op.moved and _moved(root))


@rule(_before(10, "Dropout"), outdated=True)
def upgrade_dropout(g: Builder, root: Tensor, x: Tensor) -> list[Tensor]:
    """Before opset 10, Dropout's mask had the dtype of its data, and not bool."""
    ratio = g.constant(root["ratio"], x.dtype)
    if not any(root.node.tensor_names[1:]):
        return [g.add("Dropout", x, ratio)]
    y, mask = g.add_many("Dropout", 2, x, ratio)
    return [y, g.add("Cast", mask, to=x.dtype.code)]


def _has_no_sizes(root: Tensor) -> bool:
    given = root["split"] or any(each and each.desc.shape != (0,) for each in root.inputs[1:])
    return _is_before(root, 18) and not given


@rule(any_of(["Split"], "x").where(_has_no_sizes), outdated=True)
def count_split_outputs(g: Builder, root: Tensor, x: Tensor) -> list[Tensor]:
    """Since opset 18, a Split into equal parts says how many there are."""
    return _renewed(g, root, x, num_outputs=len(root.node.tensor_names))


@rule(var().where(_has_moved_attributes), outdated=True)
def move_attributes_to_inputs(g: Builder, root: Tensor) -> list[Tensor]:
    """Attributes such as Clip's bounds and Unsqueeze's axes have become inputs."""
    inputs = dict(enumerate(root.inputs)) | {at: g.constant(value) for at, value in _moved(root).items()}
    return _renewed(g, root, *map(inputs.get, range(max(inputs) + 1)))


@rule(_before(13, "Softmax", "LogSoftmax", "Hardmax"), outdated=True)
def upgrade_softmax(g: Builder, root: Tensor, x: Tensor) -> Tensor:
    """Before opset 13, Softmax and its kin worked on all the axes from `axis` on, taken as one."""
    axis = root["axis"]
    if axis == -1:
        return g.add(root.op, x, axis=-1)
    if x.desc.shape is not None:
        long_axes = [each for each in range(axis % x.rank, x.rank) if x.shape[each] != 1]
        if len(long_axes) <= 1:
            return g.add(root.op, x, axis=long_axes[0] if long_axes else axis)
    rows = g.add(root.op, g.add("Flatten", x, axis=axis), axis=-1)
    return g.add("Reshape", rows, g.add("Shape", x), allowzero=1)


def _is_upsampling(root: Tensor) -> bool:
    return root.op == "Upsample" or _is_before(root, 11)


@rule(any_of(["Upsample", "Resize"], "x").where(_is_upsampling), outdated=True)
def upgrade_upsample(g: Builder, root: Tensor, x: Tensor) -> Tensor:
    """Upsample and the first Resize are today's Resize with asymmetric coordinates."""
    scales = root.inputs[1] if len(root.inputs) > 1 else g.constant(np.array(root["scales"], np.float32))
    rounding = "floor" if root["mode"] == "nearest" else None
    # The old Resize rounds up along the axes that it shrinks. Upsample shrinks none.
    if rounding and scales and root.op == "Resize" and (scales.value < 1).any():
        require((scales.value <= 1).all(), Reason.WRONG_ATTRIBUTE, f"{root} both shrinks and enlarges", root)
        rounding = "ceil"
    modes = {"mode": root["mode"], "coordinate_transformation_mode": "asymmetric", "nearest_mode": rounding}
    return g.add("Resize", x, None, scales, **modes)


@rule(any_of(["Resize"]).where(lambda root: _is_before(root, 13) and not _is_upsampling(root)), outdated=True)
def upgrade_resize(g: Builder, root: Tensor) -> list[Tensor]:
    """Before opset 13, Resize took an empty tensor for each input that it did not use."""
    is_gone = root["coordinate_transformation_mode"] == REMOVED_MODE
    require(not is_gone, Reason.WRONG_ATTRIBUTE, f"opset 13 dropped the mode {REMOVED_MODE}", root)
    x, *others = root.inputs
    return _renewed(g, root, x, *(None if each and each.desc.shape == (0,) else each for each in others))


@rule(any_of(["Scatter"]), outdated=True)
def rename_scatter(g: Builder, root: Tensor) -> Tensor:
    """Scatter is now called ScatterElements."""
    return g.add("ScatterElements", *root.inputs, axis=root["axis"])


def _has_old_modes(root: Tensor) -> bool:
    return _is_before(root, 14) and ("spatial" in root.node.attrs or len(root.node.tensor_names) > 1)


@rule(any_of(["BatchNormalization"]).where(_has_old_modes), outdated=True)
def upgrade_batch_norm(g: Builder, root: Tensor) -> Tensor:
    """BatchNormalization has lost `spatial`, and the outputs that used to mean training."""
    require(not any(root.node.tensor_names[1:]), Reason.WRONG_ATTRIBUTE, f"{root} is training", root)
    by_channel = all(each and each.rank == 1 for each in root.inputs[1:])
    require(
        by_channel, Reason.WRONG_SHAPE, f"{root} has statistics for each position, not each channel", root
    )
    return g.add(root.op, *root.inputs, epsilon=root["epsilon"])


@rule(_before(21, "GroupNormalization"), outdated=True)
def upgrade_group_norm(g: Builder, root: Tensor, x: Tensor) -> list[Tensor]:
    """Before opset 21, GroupNormalization had a scale and a bias for each group, and not each channel."""
    channels = x.shape[1]
    if not isinstance(channels, int):
        raise RefusedError(Reason.WRONG_SHAPE, f"the number of channels of {x} is not known", x)
    group_of = g.constant(np.arange(channels) // (channels // root["num_groups"]))
    return _renewed(g, root, x, *(g.add("Gather", each, group_of) for each in root.inputs[1:]))


def _has_stretched_mask(root: Tensor) -> bool:
    mask = root.inputs[3] if len(root.inputs) > 3 else None
    return _is_before(root, 24) and mask is not None and (mask.desc.shape or ())[-1:] == (1,)


def _has_unused_head_counts(root: Tensor) -> bool:
    has_counts = root["q_num_heads"] or root["kv_num_heads"]
    return bool(_is_before(root, 25) and has_counts and len(root.desc.shape or ()) == 4)


@rule(
    any_of(["Attention"]).where(lambda x: _has_stretched_mask(x) or _has_unused_head_counts(x)), outdated=True
)
def upgrade_attention(g: Builder, root: Tensor) -> list[Tensor]:
    """Attention no longer takes head counts beside inputs of rank 4, which show their heads."""
    message = f"{root} broadcasts its mask over the keys, where later opsets pad it"
    require(not _has_stretched_mask(root), Reason.WRONG_SHAPE, message, root)
    return _renewed(g, root, *root.inputs, q_num_heads=None, kv_num_heads=None)


@rule(any_of(["STFT"], var("x").where(lambda x: len(x.desc.shape or ()) == 2)), outdated=True)
def complete_stft_signal(g: Builder, root: Tensor, x: Tensor) -> Tensor:
    """PyTorch leaves out the last axis of a real signal. Runtimes accept that, but the standard does not."""
    signal = g.add("Unsqueeze", x, g.constant(np.array([-1])))
    return g.add("STFT", signal, *root.inputs[1:], onesided=root["onesided"])


UPGRADES: tuple[Rule, ...] = (
    upgrade_dropout,
    count_split_outputs,
    move_attributes_to_inputs,
    upgrade_softmax,
    upgrade_upsample,
    upgrade_resize,
    rename_scatter,
    upgrade_batch_norm,
    upgrade_group_norm,
    upgrade_attention,
)


def _means_the_same_today(editor: Editor, node: Node) -> bool:
    """Not so if a rule is about it, for then that rule has refused or is switched off."""
    old, current = editor.registry.of(node), editor.registry.find(node.op)
    if old.tier is not Tier.NATIVE or current is None:
        return False
    root = Tensor(editor, node, Ref(node.id))
    for pattern in filter(None, (each.pattern for each in UPGRADES)):
        if (not pattern.ops or node.op in pattern.ops) and (pattern.test is None or pattern.test(root)):
            return False
    if old.schema.version == current.schema.version:
        return True
    problems = [
        *checks.check_counts(node, current),
        *checks.check_inputs(node, current, editor.input_descs(node)),  # a few ops have lost dtypes
        *checks.check_attributes(node, current),
    ]
    return not problems and all(old.site(node)[name] == current.site(node)[name] for name in current.defaults)


@Rule.of
def use_current_opset(editor: Editor) -> None:
    """Most ops mean today what they meant in the model's opset, so only their label changes.

    Where a plug-in's op has changed a default since, the old one is written out.
    """
    for node in list(editor.nodes.values()):
        is_old = node.outputs is not None and editor.registry.is_outdated(node)
        kept = outdated_defaults(node, editor.registry.of(node).schema) if is_old else {}
        if is_old and _means_the_same_today(editor, node.with_attrs(**kept) if kept else node):
            editor.update(node.id, opset=None, attrs={**node.attrs, **kept} if kept else node.attrs)


class Normalize(Pass):
    """Inlines local functions and brings each native op to its current version, the one that passes know."""

    name = "normalize"
    required = True
    rules = (inline_calls, *UPGRADES, complete_stft_signal, use_current_opset)
    optional_rules = UPGRADES

    def run(self, editor: Editor, context: Context) -> None:
        """Each group ends in every nested graph before the next begins."""
        for group in ([inline_calls], [*UPGRADES, complete_stft_signal], [use_current_opset]):
            apply_rules(editor, group, context)
