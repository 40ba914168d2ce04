"""A .prototxt file: its inputs, and the layers that run at test time."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from compiler_core.support.errors import PasslensError
from compiler_core.support.limits import MOST_AXES
from compiler_core.support.text_files import closest, did_you_mean, read_text

from ..protobuf.text import TextMessage, parse

LARGEST = 2**31 - 1  # Caffe counts in int
_NET_FIELDS = "name input input_shape input_dim force_backward state debug_info layer layers"
_LAYER_FIELDS = """name type bottom top phase loss_weight param blobs propagate_down include exclude blobs_lr
    weight_decay blob_share_mode"""
_TRAINING_FIELDS = "weight_filler bias_filler filler engine"
_BOOLEANS = dict.fromkeys(("true", "True", "t", "1"), True) | dict.fromkeys(
    ("false", "False", "f", "0"), False
)


class UnknownFieldError(Exception):
    """A layer has a field of one of Caffe's forks, which may change what it computes."""


@dataclass(frozen=True)
class Fields:
    """A block of the file, whose values are checked as they are read."""

    block: TextMessage

    def __contains__(self, name: str) -> bool:
        return name in self.block.fields

    def integers(self, name: str, least: int = 0) -> list[int]:
        values = self.block.integers(name)
        if not all(least <= each <= LARGEST for each in values):
            raise self.block.error(f"`{name}` in this block must be from {least:,} to {LARGEST:,}")
        return values

    def integer(self, name: str, default: int | None = None, least: int = 0) -> int:
        """Without a default, the field is required."""
        self._require_single(name)
        if (value := next(iter(self.integers(name, least)), default)) is None:
            raise self.block.error(f"this block lacks `{name}`")
        return value

    def numbers(self, name: str) -> list[float]:
        values = self.block.floats(name)
        if not all(map(math.isfinite, values)):
            raise self.block.error(f"`{name}` in this block must be finite")
        return values

    def number(self, name: str, default: float) -> float:
        self._require_single(name)
        return next(iter(self.numbers(name)), default)

    def flag(self, name: str, default: bool) -> bool:
        self._require_single(name)
        if (word := self.block.word(name, str(default))) not in _BOOLEANS:
            raise self.block.error(f"`{name}` in this block must be true or false")
        return _BOOLEANS[word]

    def choice(self, name: str, words: Sequence[str], default: str) -> str:
        """An enum, which may be written as its number."""
        self._require_single(name)
        word = self.block.word(name, default)
        word = {str(number): each for number, each in enumerate(words)}.get(word, word)
        if word not in words:
            raise self.block.error(f"`{name}` in this block must be one of {', '.join(words)}")
        return word

    def shapes(self, name: str, least: int = 1) -> list[tuple[int, ...]]:
        shapes = [tuple(Fields(each).integers("dim", least)) for each in self.block.messages(name)]
        for each in self.block.messages(name):
            _require_known(each, "dim")
        if any(len(shape) > MOST_AXES // 2 for shape in shapes):
            raise self.block.error(f"a shape in this block has more than Caffe's {MOST_AXES // 2} axes")
        return shapes

    def _require_single(self, name: str) -> None:
        if len(self.block.fields.get(name, ())) > 1:
            raise self.block.error(f"`{name}` appears twice in this block")


@dataclass(frozen=True)
class Layer:
    name: str
    type: str  # as it is written: "InnerProduct", or "INNER_PRODUCT" in the older `layers` form
    bottoms: list[str]
    tops: list[str]
    block: TextMessage

    @property
    def kind(self) -> str:
        """Its type, spelled the same for both forms."""
        return self.type.replace("_", "").lower()

    def error(self, problem: str) -> PasslensError:
        return self.block.error(f"the layer {self.name} {problem}")

    def parameters(self, name: str, known: str) -> Fields:
        """One of its blocks. A field that is not `known` must not be passed over, as it may matter."""
        if name not in self.block.fields and (meant := closest(name, self._other_blocks())):
            raise self.error(f"has a block `{meant}`, where a {self.type} layer takes `{name}`")
        if len(self.block.messages(name)) > 1:
            raise self.error(f"has `{name}` twice")
        block = self.block.message(name)
        for field in (each for each in block.fields if each not in f"{known} {_TRAINING_FIELDS}".split()):
            if hint := did_you_mean(field, set(known.split()).difference(block.fields)):
                raise block.error(f"`{name}` has no field `{field}`{hint}")
            raise UnknownFieldError(f"`{field}` is not a field of Caffe's own `{name}`")
        return Fields(block)

    def _other_blocks(self) -> list[str]:
        harmless = ("transform_param", "quantization_param")
        return [name for name in self.block.fields if name.endswith("_param") and name not in harmless]


@dataclass(frozen=True)
class Definition:
    name: str
    inputs: dict[str, tuple[int, ...] | None]  # those that are declared outside any layer
    layers: list[Layer]


def read_definition(path: Path) -> Definition:
    net = parse(read_text(path), path.name)
    if {"base_lr", "lr_policy", "net", "train_net"} & net.fields.keys():
        network = net.text("net") or net.text("train_net") or "the network that it trains"
        raise PasslensError(f"{path.name} is a Caffe solver, not a network. Open {network}.")
    if not (blocks := net.messages("layer") or net.messages("layers")):
        raise PasslensError(f"{path.name} is not a Caffe network: it has no `layer` or `layers` block")
    _require_known(net, _NET_FIELDS)
    if "layer" in net.fields and "layers" in net.fields:
        raise net.messages("layers")[0].error("`layer` and the older `layers` cannot be mixed in one file")
    layers = [*map(_layer, _at_test_time(blocks, net))]
    return Definition(net.text("name") or path.stem, _inputs(net), layers)


def _require_known(block: TextMessage, *known: str) -> None:
    names = " ".join(known).split()
    for field, values in ((name, x) for name, x in block.fields.items() if name not in names):
        where = values[0] if isinstance(values[0], TextMessage) else block
        raise where.error(f"Caffe has no field `{field}` here{did_you_mean(field, names)}")


def _inputs(net: TextMessage) -> dict[str, tuple[int, ...] | None]:
    names, sizes = net.texts("input"), Fields(net).integers("input_dim", 1)
    shapes = Fields(net).shapes("input_shape") or [tuple(sizes[n : n + 4]) for n in range(0, len(sizes), 4)]
    if shapes and (len(shapes) != len(names) or len(sizes) % 4):
        raise net.error("each `input` needs one `input_shape`, or four `input_dim`")
    return {name: shapes[index] if shapes else None for index, name in enumerate(names)}


def _layer(block: TextMessage) -> Layer:
    if "layer" in block.fields:
        raise block.error("this is Caffe's first format, of 2013. Convert it with upgrade_net_proto_text.")
    _require_known(block, _LAYER_FIELDS, *(name for name in block.fields if name.endswith("_param")))
    tops = block.texts("top")
    name = block.text("name") or next(iter(tops), "")
    if not block.text("type"):
        raise block.error(f"the layer {name} has no `type`")
    if not all([*tops, *block.texts("bottom")]):
        raise block.error(f"the layer {name} has a `top` or a `bottom` without a name")
    return Layer(name, block.text("type"), block.texts("bottom"), tops, block)


def _at_test_time(blocks: list[TextMessage], net: TextMessage) -> list[TextMessage]:
    """A file for training may have its data layer only in another phase or stage. Then that one feeds it."""
    running = [block for block in blocks if _runs(block, net.message("state"))]
    unfed = {name for block in running for name in block.texts("bottom")}.difference(
        net.texts("input"), *({*block.texts("top")} - {*block.texts("bottom")} for block in running)
    )
    feeds = []
    for block in blocks:
        if "bottom" not in block.fields and unfed.intersection(block.texts("top")):
            feeds.append(block)
            unfed.difference_update(block.texts("top"))
    return [*feeds, *running]


def _runs(layer: TextMessage, state: TextMessage) -> bool:
    if included := layer.messages("include"):
        return any(_holds(rule, state) for rule in included)
    return not any(_holds(rule, state) for rule in layer.messages("exclude"))


def _holds(rule: TextMessage, state: TextMessage) -> bool:
    """In the phase TEST, with the level and the stages that the file gives."""
    level, stages, fields = state.integer("level"), set(state.texts("stage")), Fields(rule)
    return (
        fields.choice("phase", ("TRAIN", "TEST"), "TEST") == "TEST"
        and fields.integer("min_level", level, -LARGEST)
        <= level
        <= fields.integer("max_level", level, -LARGEST)
        and stages.issuperset(rule.texts("stage"))
        and stages.isdisjoint(rule.texts("not_stage"))
    )
