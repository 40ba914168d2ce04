"""Pairs the tensors that the chip has dumped with those of the source model.

An output's origin is taken from its dump, or else from the finished graph, or else from the kernel's name.
"""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

from compiler_core.ir import INPUT, Array, Format, Graph, Node, Ref

from ..recorded_kernels import DeviceRecords, Pairing, RecordedKernel
from .kernels import PASS, own_op
from .layouts import is_blocked
from .names import AIPP, INSERTED, Member, NameSplitter
from .ops import DOMAIN, converts, is_view
from .records import ORIGIN_TENSORS
from .source_model import folded_between
from .tensor_dumps import KernelDump, as_in_file_name

_QUANTIZERS = ("AscendQuant", "AscendDequant", "AscendRequant")


def paired_records(
    dumps: Sequence[KernelDump], source: Graph, names: Mapping[str, str], finished: Graph | None
) -> DeviceRecords:
    """`names` are the source's by GE's. `finished` is the graph of the .om, with the source's origins."""
    pairer = _Pairer(source, names, finished)
    kernels = _last_word_only([pairer.kernel(dump) for dump in dumps if dump.outputs])
    is_quantized = any(x.type.startswith(_QUANTIZERS) or "quant_layer" in x.name for x in dumps)
    has_aipp = any(x.type == "Aipp" or AIPP.match(x.name) for x in dumps)
    return DeviceRecords(kernels, {ours: theirs for theirs, ours in names.items()}, is_quantized, has_aipp)


class _Pairer:
    def __init__(self, source: Graph, names: Mapping[str, str], finished: Graph | None) -> None:
        self.source, self.finished = source, finished
        self.by_name = {node.name: node for node in source.operators}
        self.places = {id: place for place, id in enumerate(source.nodes)}
        self.nodes = {theirs: self.by_name[ours] for theirs, ours in names.items() if ours in self.by_name}
        self.tensors = {
            x: Ref(node.id, n) for node in source.operators for n, x in enumerate(node.tensor_names)
        }
        self.splitter = NameSplitter(self.nodes)
        self.in_file_names = _unambiguous(self.nodes)
        self.file_splitter = NameSplitter(self.in_file_names)
        ops = {node.name: node for node in finished or () if node.is_operator}
        self.ops = _unambiguous(ops) | ops

    def kernel(self, dump: KernelDump) -> RecordedKernel:
        op = self.ops.get(dump.name)
        name = op.name if op else dump.name
        members = self._members(name, dump.is_spelled_out or op is not None)
        kernel = RecordedKernel(name, dump.type, dump.inputs, dump.outputs, {}, (), dump.has_overflowed)
        if dump.type == "Data":  # an input, as the chip was given it
            return replace(kernel, converts=True, converted=self._input(name))
        if self._only_converts(dump, name, members):
            ends = partial(_both_ends, dump) if dump.inputs else None
            return replace(kernel, converts=True, both_ends=ends, converted=self._converted(op))
        nodes = [node for _, node in members]
        nodes += [self.by_name[each] for each in (op.origins if op else ()) if each in self.by_name]
        nodes += folded_between(nodes, self.source)
        pairings = self._pairings(dump, op, nodes)
        ids = tuple(
            dict.fromkeys([*(node.id for node in nodes), *(x.tensor.node for x in pairings.values())])
        )
        return replace(kernel, pairings=pairings, members=ids, unfused=_switches(op, len(members), len(ids)))

    def _only_converts(self, dump: KernelDump, name: str, members: Sequence[tuple[Member, Node]]) -> bool:
        """A Cast may be the source's own, or the first op of a fused kernel."""
        is_inserted, output = bool(INSERTED.match(name)), dump.outputs[0]
        if members and (is_inserted or len(members) > 1 or members[0][0].is_exact):
            return False
        if dump.type.startswith("Cast") and not is_inserted:
            origins = self._members(output.origin[0], True) if output.origin else []
            return output.dtype.is_float and all(node.op != "Cast" for _, node in (*members, *origins))
        if dump.type.startswith("Transpose"):  # without two formats, nothing says how it should permute
            return is_inserted and any(each.format != output.format for each in dump.inputs[:1])
        return dump.type.startswith("TransData") or (is_inserted and converts(dump.type))

    def _input(self, name: str) -> Ref | None:
        inputs = self.source.input_nodes
        return next(
            (Ref(x.id) for x in inputs if as_in_file_name(x.attrs["name"]) == as_in_file_name(name)), None
        )

    def _members(self, name: str, is_spelled_out: bool) -> list[tuple[Member, Node]]:
        splitter, nodes = (
            (self.splitter, self.nodes) if is_spelled_out else (self.file_splitter, self.in_file_names)
        )
        return [(each, nodes[each.node]) for each in splitter.split(name) if each.node]

    def _pairings(self, dump: KernelDump, op: Node | None, members: Sequence[Node]) -> dict[int, Pairing]:
        listed = op.attrs.get(ORIGIN_TENSORS, ()) if op else ()
        results, pairings = self._results(members), {}
        for index, output in enumerate(dump.outputs):
            name, _, number = str(listed[index] if index < len(listed) else "").rpartition(":")
            origin = output.origin or ((name, int(number)) if number.isdecimal() else None)
            if pairing := origin and self._named(*origin):
                pairings[index] = pairing
            elif len(results) >= len(dump.outputs):  # a node's later outputs may be unused, and left out
                pairings[index] = Pairing(results[index - len(dump.outputs)], False)
        return pairings

    def _named(self, name: str, output: int) -> Pairing | None:
        """An origin may also be one of the ops that the parser or a pass has made of a node."""
        if name not in self.nodes and name in self.tensors:
            return Pairing(self.tensors[name], True)
        if not (members := self._members(name, True)):
            return None
        member, node = members[-1]
        is_there = 0 <= output < len(node.tensor_names) and node.tensor_names[output]
        return Pairing(Ref(node.id, output), member.is_exact) if is_there else None

    def _results(self, members: Sequence[Node]) -> list[Ref]:
        """The tensors that leave these nodes, in the source's order."""
        inside = {node.id for node in members}
        readers = (self.source[user] for id in inside for user in self.source.users[id] if user not in inside)
        refs = {ref for reader in readers for ref in reader.inputs if ref and ref.node in inside}
        return sorted(refs, key=lambda ref: (self.places[ref.node], ref.output))

    def _converted(self, op: Node | None) -> tuple[str, int] | Ref | None:
        """By the finished graph's edges. A view runs no kernel, so it has no dump."""
        while op and self.finished and op.inputs and (ref := op.inputs[0]):
            op = self.finished[ref.node]
            if op.op == INPUT:
                return self._input(op.name)
            if not is_view(own_op(op).op.removeprefix(DOMAIN)):
                return op.name, ref.output
        return None


def _unambiguous(by_name: Mapping[str, Node]) -> dict[str, Node]:
    """By the names that files have. One that fits two nodes fits none."""
    found: dict[str, list[Node]] = {}
    for name, node in by_name.items():
        found.setdefault(as_in_file_name(name), []).append(node)
    return {name: nodes[0] for name, nodes in found.items() if len(nodes) == 1}


def _last_word_only(kernels: Sequence[RecordedKernel]) -> list[RecordedKernel]:
    """Where a node has become several kernels, only the last of them holds its result."""
    last = {id: kernel for kernel in kernels for id in kernel.members}
    said = {x.tensor: kernel for kernel in kernels for x in kernel.pairings.values() if x.is_certain}

    def holds(kernel: RecordedKernel, pairing: Pairing) -> bool:
        if pairing.tensor in said or len({x.tensor.node for x in kernel.pairings.values()}) > 1:
            return said.get(pairing.tensor, kernel) is kernel
        return last[pairing.tensor.node] is kernel

    return [replace(x, pairings={n: p for n, p in x.pairings.items() if holds(x, p)}) for x in kernels]


def _both_ends(dump: KernelDump) -> tuple[Array, Array]:
    """The end that has no blocks tells the shape and the axes."""
    ends = dump.inputs[0], dump.outputs[0]
    if ends[0].format == ends[1].format and not any(each.source_shape for each in ends):  # a Cast needs none
        ends = replace(ends[0], format=Format.ND), replace(ends[1], format=Format.ND)
    if plain := next((each for each in ends if not is_blocked(each.format)), None):
        shape, order = plain.shape, str(plain.format)
    else:
        shape, order = ends[1].source_shape or ends[0].source_shape or (), ends[1].source_order
    before, after = (
        replace(each, source_shape=shape or None, source_order=order).read(shape) for each in ends
    )
    return before, after


def _switches(op: Node | None, joined: int, stands_for: int) -> str:
    """UB fusion joins the names of its ops. Graph fusion keeps one name for several nodes."""
    if op and (name := op.attrs.get(PASS)):
        sections = {"UBFusion": {str(name): "off"}} if op.op == "FusedKernel" else {}
    else:
        sections = {"UBFusion": {"ALL": "off"}} if joined > 1 else {}
    if stands_for > max(joined, 1):
        sections["GraphFusion"] = {"ALL": "off"}
    return json.dumps({"Switch": sections}) + "\n" if sections else ""
