"""Finds the first kernel of a device's run that is wrong given its own inputs, or the first overflow.

Each kernel's output is a record, so recorded.py computes it from the outputs before it. Where that fails, the
kernel's own inputs decide: if they explain its result, the fault lies on the way to them.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import islice, product
from math import prod

import numpy as np

from compiler_core.adapters.recorded_kernels import (
    IN_PLACE,
    DeviceRecords,
    KernelTensor,
    RecordedKernel,
    UnreadableTensorError,
)
from compiler_core.execute.distances import describe, epsilon, floats, unmasked_distance
from compiler_core.ir import INPUT, Array, DType, Graph, Node, Ref
from compiler_core.ir.dims import format_shape
from compiler_core.ir.dtypes import HALVES
from compiler_core.metadef import Family, Trait, Value
from compiler_core.support.errors import PasslensError

from ..findings import Origin
from ..regions.judge import Judge, guilty_among
from ..regions.terms import Term, TermOutput, upstream
from ..report import Kind
from .conversions import ConversionChecks, ConversionFault, is_copy, misread, range_fault, wrong_copy
from .recorded import IN_FLOAT32, Record, RecordedRun

LONGEST_FOLD = 4  # nodes that a kernel may have absorbed without a trace in its name
MOST_TRIALS = 12  # ways to assign a kernel's inputs
QUANTIZED = 0.2  # the distance that a layer in int8 may be from its float source
NEAR = 0.1  # a tensor this close to the source's is that tensor
DUMP_MORE = "Dump the kernels of these nodes too, and check that --inputs are those of that run."
CHECK_AIPP = "Check that the colours, mean and scale in --insert_op_conf turn the image into --inputs."
_CUBE = (Family.CONVOLUTION, Family.MATRIX, Family.ATTENTION)


@dataclass(eq=False)
class _Claim:
    """That a kernel's output is the first of these tensors, or if it is not certain, any one of them."""

    kernel: RecordedKernel
    output: KernelTensor
    tensors: list[Ref]
    is_certain: bool
    is_settled: bool = False
    record: Record | None = None


@dataclass(frozen=True)
class _OwnInputs:
    record: Record  # the kernel's output, beside what its nodes make of these values
    given: Mapping[TermOutput, Array]


class KernelRun(RecordedRun):
    def __init__(
        self,
        judge: Judge,
        graph: Graph,
        origin: Origin,
        inputs: Mapping[Ref, Value],
        device: DeviceRecords,
        tolerance: float | None,
    ) -> None:
        super().__init__(judge, graph, origin, inputs)
        self.device = device
        self.guilty: RecordedKernel | None = None
        self.limit = max(IN_FLOAT32, QUANTIZED * device.is_quantized) if tolerance is None else tolerance
        self.conversions = ConversionChecks(inputs, self._ends)
        self.left_out: dict[RecordedKernel, str] = {}  # with the reason
        self._claims = {ref: claim for claim in self._all_claims() for ref in claim.tensors}
        self._writers: dict[Term, RecordedKernel] = {}
        self._assembled: dict[Ref, tuple[TermOutput, list[Term]]] = {}  # with the nodes that assemble each

    @cached_property
    def precision(self) -> DType:
        dtypes = {x.dtype for kernel in self.device.kernels for x in (*kernel.inputs, *kernel.outputs)}
        return max(dtypes & set(HALVES), key=epsilon, default=DType.FLOAT32)

    def check(self) -> None:
        self.compare(dict.fromkeys([*self._claims, *self._ends], lambda: None))
        claims: dict[RecordedKernel, list[_Claim]] = {kernel: [] for kernel in self.device.kernels}
        for claim in dict.fromkeys(self._claims.values()):
            claims[claim.kernel] += [claim] if claim.record else []
        last_writers = {ref: self._last_writer(region) for ref, (_, region) in self._assembled.items()}
        for kernel, own in claims.items():
            self.judge.context.cancel.check()
            if fault := self.conversions.check(kernel):
                self._blame_conversion(kernel, fault)
            for claim in own:
                self._judge(claim)
            if not own and not kernel.converts:
                self.left_out.setdefault(kernel, "no tensor of the model is known to be its output")
            if kernel.has_overflowed and not self.guilty:
                self._note_flag(kernel, is_right=bool(own))
            if self.guilty:
                return
            for ref in (ref for ref, writer in last_writers.items() if writer is kernel):
                self.conversions.add_assembled(ref, self._values.read(self._assembled[ref][0]), kernel)
        for ref in self.conversions.copied & self._assembled.keys():
            tensor, region = self._assembled[ref]
            super()._compare(tensor, region, partial(self._values.read, tensor))

    def _is_assembled(self, region: list[Term]) -> bool:
        """Whether it may run no kernel, so that only a conversion's dump would show its result."""
        varying = (term for term in region if not term.is_fixed)
        return all(term.node.op in IN_PLACE or self._is_view(term.node) for term in varying)

    def _last_writer(self, region: list[Term]) -> RecordedKernel | None:
        writers = {self._writers.get(each.term) for term in region for each in term.reads}
        return next((kernel for kernel in reversed(self.device.kernels) if kernel in writers), None)

    def outputs(self) -> dict[str, Value]:
        """Also those that are a view of a record."""
        claims = (record.check.claims[0] for record in self.records)
        records = {Ref(claim.old.term.node.id, claim.old.output): claim.new for claim in claims}
        ends = zip(self.graph.output_nodes, self._ends, strict=True)
        return {x.attrs["name"]: self._values.read(records[ref]) for x, ref in ends if ref in records}

    @property
    def unreached(self) -> list[Node]:
        """The nodes that lie between the last records and the outputs."""
        claims = (record.check.claims[0].old for record in self.records)
        recorded = {Ref(each.term.node.id, each.output) for each in claims}
        waiting, found = [ref.node for ref in self._ends if ref not in recorded], dict[int, Node]()
        for id in waiting:  # the list grows
            node = self.graph[id]
            if node.is_operator and id not in found and not self._is_fixed(node):
                found[id] = node
                waiting += [ref.node for ref in node.inputs if ref and ref not in recorded]
        return [node for node in self.graph if node.id in found]

    def _is_fixed(self, node: Node) -> bool:
        return bool(node.outputs) and all(desc and desc.value is not None for desc in node.outputs or ())

    def _is_view(self, node: Node) -> bool:
        """A float Cast counts, as the device's compiler chooses the dtypes of floats itself."""
        if not node.is_operator:
            return False
        descs = self.graph.input_descs(node)
        is_cast = node.op == "Cast" and all(x and x.dtype.is_float for x in (*descs, *(node.outputs or ())))
        return is_cast or Trait.VIEW in self.judge.context.registry.traits(node, descs)

    @cached_property
    def _ends(self) -> list[Ref]:
        """The tensors that hold the outputs' bytes. A view runs no kernel, so it is the tensor before it."""
        claimed = {x.tensor for kernel in self.device.kernels for x in kernel.pairings.values()}
        ends = []
        for ref in self.graph.results:
            while ref not in claimed and self._is_view(node := self.graph[ref.node]) and node.inputs[0]:
                ref = node.inputs[0]
            ends.append(ref)
        return ends

    def _all_claims(self) -> Iterator[_Claim]:
        taken = {id for kernel in self.device.kernels for id in kernel.members}
        for kernel in self.device.kernels:
            for index, pairing in kernel.pairings.items():
                tensors = [pairing.tensor]
                while not pairing.is_certain and len(tensors) <= LONGEST_FOLD:
                    users = [self.graph[id] for id in self.graph.users[tensors[-1].node]]
                    if len(users) != 1 or users[0].id in taken or len(users[0].tensor_names) != 1:
                        break
                    tensors.append(Ref(users[0].id))
                yield _Claim(kernel, kernel.outputs[index], tensors, pairing.is_certain)

    def _compare(self, tensor: TermOutput, region: list[Term], load: Callable[[], Value]) -> TermOutput:
        claim = self._claims.get(ref := Ref(tensor.term.node.id, tensor.output))
        if claim is None or claim.is_settled or tensor.desc is None:
            if ref in self._ends and self._is_assembled(region) and self._values.has(tensor):
                self._assembled[ref] = tensor, region
            return tensor
        want = self._values.read(tensor) if self._values.has(tensor) else None
        shape = want.shape if isinstance(want, np.ndarray) else None
        try:
            result, record = self._trial(
                tensor, region, partial(_read, claim.output, shape, tensor.desc.dtype)
            )
        except UnreadableTensorError as error:
            self.left_out[claim.kernel] = str(error)
            return tensor
        if record and result.desc and result.desc.shape != shape:
            self._require_same_sizes(claim, tensor, result)
            if not claim.is_certain:
                return tensor
        if record and len(claim.tensors) > 1 and not self._passes(record):
            claim.record = claim.record or (record if ref == claim.tensors[0] else None)
            return tensor
        claim.record, claim.is_settled, self._writers[result.term] = record, True, claim.kernel
        self.records += filter(None, [record])
        return result

    def _trial(
        self, tensor: TermOutput, region: list[Term], load: Callable[[], Value]
    ) -> tuple[TermOutput, Record | None]:
        """A comparison that is not kept."""
        count = len(self.records)
        result = super()._compare(tensor, region, load)
        return result, self.records.pop() if len(self.records) > count else None

    def _require_same_sizes(self, claim: _Claim, tensor: TermOutput, got: TermOutput) -> None:
        if claim.is_certain and not self.records and got.desc:
            raise PasslensError(
                f"the tensors were dumped for inputs of other sizes, or for another model: the kernel "
                f"{claim.kernel.name} gives {format_shape(got.desc.shape)}, but on these inputs "
                f"{tensor.name} is {format_shape(np.shape(self._values.read(tensor)))}"
            )

    def _passes(self, record: Record) -> bool:
        """The cube rounds float32 operands to about as few digits as float16 has."""
        registry = self.judge.context.registry
        on_cube = any(registry.of(term.node).op.family in _CUBE for term in record.check.old)
        dtype = max(self.precision, DType.FLOAT16 if on_cube else DType.FLOAT32, key=epsilon)
        return self._is_rounding(record, dtype, self.limit)

    def _judge(self, claim: _Claim) -> None:
        assert claim.record
        record, kernel = claim.record, claim.kernel
        tensor = record.check.claims[0].old
        dtype = claim.output.dtype if claim.output.dtype in HALVES else self.precision
        if self.guilty or (
            not range_fault(self._values.read(tensor), claim.output.dtype) and self._passes(record)
        ):
            return
        if self._blame_range(record, dtype, claim.output.dtype):
            self.guilty = kernel
        elif not (own := self._given_own_inputs(claim)):
            self._blame_kernel(kernel, record)
        elif not self._passes(own.record):
            self._blame_kernel(kernel, own.record)
        else:
            self._blame_inputs(kernel, own)

    def _blame_range(self, record: Record, dtype: DType, stored_in: DType) -> bool:
        """A chip that saturates may be close to a result that is just out of range, and has overflowed."""
        if self.blame_range(record, dtype):
            return True
        tensor = record.check.claims[0].old
        if overflow := range_fault(self._values.read(tensor), stored_in):
            message, nodes = f"{tensor.name} {overflow}", [tensor.term.node]
            self.judge.findings.blame(self.origin, Kind.OVERFLOW, message, nodes, tensor.name)
        return bool(overflow)

    def _given_own_inputs(self, claim: _Claim) -> _OwnInputs | None:
        """Its nodes alone, on the tensors that it read. Nothing says which is which, so each way is tried."""
        assert claim.record
        region, end = claim.record.check.old, claim.record.check.claims[0].old
        members = _members(region, claim.kernel, end.term)
        reads = list(dict.fromkeys(x for term in members for x in term.reads if x.term not in members))
        reads = [x for x in reads if not x.term.is_fixed and isinstance(self._values.read(x), np.ndarray)]
        choices = {tensor: options for tensor in reads if (options := self._options(claim.kernel, tensor))}
        nearest = None
        for picks in islice(product(*choices.values()), MOST_TRIALS) if choices else ():
            given = dict(zip(choices, picks, strict=True))
            copies = _on_other_inputs(members, {x: self._constant(x, value) for x, value in given.items()})
            load = partial(self._values.read, claim.record.check.claims[0].new)
            _, record = self._trial(TermOutput(copies[-1], end.output), copies, load)
            if record and self._passes(record):
                return _OwnInputs(record, given)
            is_near = all(unmasked_distance(x, self._values.read(y)) < NEAR for y, x in given.items())
            nearest = nearest or (_OwnInputs(record, given) if record and is_near else None)
        return nearest

    def _options(self, kernel: RecordedKernel, tensor: TermOutput) -> list[Array]:
        """What the kernel may have read in its place, the nearest first."""
        want, options = self._values.read(tensor), []
        for each in kernel.inputs or [x.outputs[0] for x in self.conversions.unexplained]:
            with suppress(UnreadableTensorError):
                value = _read(each, want.shape, DType.from_numpy(want.dtype))
                options += [value] if value.shape == want.shape else []
        return sorted(options, key=lambda value: np.nan_to_num(unmasked_distance(value, want), nan=np.inf))

    def _constant(self, tensor: TermOutput, value: Array) -> TermOutput:
        return self.recorded_term(tensor, value.shape, lambda: value)

    def _blame_kernel(self, kernel: RecordedKernel, record: Record) -> None:
        [claim] = record.check.claims
        want, got = self._values.read(claim.old), self._values.read(claim.new)
        terms = guilty_among([x for x in record.check.old if not x.is_fixed] or record.check.old)
        own = _members(record.check.old, kernel, claim.old.term)
        others = sum(term not in own and not self._is_view(term.node) for term in terms)
        message = f"given its own inputs, the kernel {kernel.name} is wrong: "
        if others:
            message = f"the kernel {kernel.name} is wrong, or else a node before it that has no dump: "
        unseen, advice = self._reads_unseen_inputs(record), ""
        if unseen and self.device.prepares_inputs:
            message = f"the kernel {kernel.name} is wrong, or else AIPP does not give it these inputs: "
            advice = CHECK_AIPP
        kind = Kind.KERNEL if want.shape == got.shape else Kind.DESCRIPTOR_MISMATCH
        if kind is Kind.KERNEL and (kernel.has_overflowed or _is_saturated(got, want)):
            kind, message = Kind.OVERFLOW, f"a sum or a product inside the kernel {kernel.name} overflows: "
        nodes = [term.node for term in (terms if others else own)]
        message += f"{claim.old.name} {describe(got, want)}"
        self.judge.findings.blame(
            self.origin,
            kind,
            message,
            nodes,
            claim.old.name,
            advice=advice,
            region=self.evidence(record.check),
        )
        if unseen and not kernel.inputs:
            self.judge.findings.notes.append(
                "no dump shows that --inputs are those of that run; see that they are"
            )
        self.guilty = kernel

    def _reads_unseen_inputs(self, record: Record) -> bool:
        """Whether it starts from an input of the model that no dump shows the device to have been given."""
        inputs = {Ref(x.term.node.id) for x in record.check.leaves(old=True) if x.term.node.op == INPUT}
        return not inputs <= self.conversions.seen_inputs

    def _blame_inputs(self, kernel: RecordedKernel, own: _OwnInputs) -> None:
        """The kernel is right, so what it read is not what it should have read."""
        for tensor, value in own.given.items():
            want, start = self._values.read(tensor), tensor
            while start.term.node.is_operator and self._is_view(start.term.node):
                start = start.term.reads[0]
            if self.guilty or is_copy(value, want):
                continue
            if start.term.node.is_operator:
                self._blame_undumped(kernel, tensor, value)
            else:
                self._blame_delivery(kernel, start, want, value)

    def _blame_undumped(self, kernel: RecordedKernel, tensor: TermOutput, value: Array) -> None:
        region = upstream([tensor])
        _, record = self._trial(tensor, region, lambda: value)
        if record is None or self._passes(record):
            return
        self.guilty = kernel
        if not self.blame_range(record, self.precision):
            nodes = [term.node for term in guilty_among([x for x in region if not x.is_fixed])]
            message = (
                f"the kernel {kernel.name} is right given its own inputs, but its input {tensor.name} "
                f"{describe(value, self._values.read(tensor))}. The fault is in a kernel that has no dump"
            )
            if self._is_assembled(region):
                message += ", or if GE runs none for these nodes, their memory was overwritten"
            self.judge.findings.blame(self.origin, Kind.KERNEL, message, nodes, tensor.name, advice=DUMP_MORE)

    def _blame_delivery(self, kernel: RecordedKernel, start: TermOutput, want: Array, value: Array) -> None:
        """`start` is an input of the model, or the output of a kernel that was right."""
        ref, writer = Ref(start.term.node.id, start.output), self._writers.get(start.term)
        if writer is None and ref not in self.conversions.seen_inputs:
            hint = f". {CHECK_AIPP}" if self.device.prepares_inputs else ""
            raise PasslensError(
                f"the tensors were dumped for other inputs: as the kernel {kernel.name} read it, "
                f"{start.name} {describe(floats(value), floats(want))}{hint}"
            )
        for each in self.conversions.unexplained if not kernel.inputs else ():
            with suppress(UnreadableTensorError):
                if is_copy(each.outputs[0].read(value.shape), value):
                    return self._blame_conversion(each, wrong_copy(each, want, value, ref))
        message = misread(kernel, writer.name if writer else "the host", want, value)
        return self._blame_conversion(kernel, ConversionFault(Kind.MEMORY_CORRUPTED, message, ref))

    def _blame_conversion(self, kernel: RecordedKernel, fault: ConversionFault) -> None:
        """The source has no node for it, so those on either side are named."""
        nodes, name = [], None
        if ref := fault.tensor:
            readers = (self.graph[id] for id in self.graph.users[ref.node])
            nodes = [self.graph[ref.node], *(node for node in readers if ref in node.inputs)]
            name = self.graph[ref.node].tensor_names[ref.output]
        self.judge.findings.blame(self.origin, fault.kind, fault.message, nodes, name)
        self.guilty = kernel

    def _note_flag(self, kernel: RecordedKernel, is_right: bool) -> None:
        flag = f"the chip has flagged an overflow in the kernel {kernel.name}"
        if is_right:
            self.judge.findings.notes.append(f"{flag}, but its result is right")
        else:
            self.judge.findings.blame(
                self.origin, Kind.OVERFLOW, flag, [self.graph[x] for x in kernel.members]
            )
            self.guilty = kernel


def _read(tensor: KernelTensor, shape: tuple[int, ...] | None, dtype: DType) -> Array:
    """GE drops Reshapes, and computes int64 as int32. Floats stay narrow, which tells their precision."""
    if dtype.is_float and not tensor.dtype.is_float:
        raise UnreadableTensorError(f"it holds {tensor.dtype}, where the model has {dtype}")
    value = tensor.read(shape)
    value = value.reshape(shape) if shape is not None and value.size == prod(shape) else value
    with np.errstate(all="ignore"):
        return value if dtype.is_float else value.astype(dtype.numpy)


def _is_saturated(got: Array, want: Array) -> bool:
    """Whether it is at the end of float16's range, or beyond, where it should be well inside."""
    largest = float(np.finfo(np.float16).max)
    is_at_the_end = (np.abs(floats(got)) == largest) | np.isinf(floats(got))
    return got.dtype.kind == "f" and bool((is_at_the_end & (np.abs(floats(want)) < largest / 2)).any())


def _members(region: Sequence[Term], kernel: RecordedKernel, end: Term) -> list[Term]:
    """The nodes that the kernel is known to stand for, and those between them and its result."""
    members: dict[Term, None] = {}
    for term in region:
        is_named = term.node.id in kernel.members and not term.is_fixed
        if is_named or term is end or any(each.term in members for each in term.reads):
            members[term] = None
    return list(members)


def _on_other_inputs(terms: Sequence[Term], inputs: Mapping[TermOutput, TermOutput]) -> list[Term]:
    copies: dict[Term, Term] = {}
    for term in terms:
        reads = [x and inputs.get(x, x._replace(term=copies.get(x.term, x.term))) for x in term.inputs]
        copies[term] = Term(term.node, term.descs, reads, term.origin, term.place)
    return list(copies.values())
