"""Cuts GE's dumps down to the two ops of a mismatched edge."""

from collections.abc import Collection, Sequence
from pathlib import Path

from compiler_core.adapters.ge.dumps import read_file
from compiler_core.adapters.ge.files import is_om
from compiler_core.adapters.ge.graph import build_graph
from compiler_core.adapters.ge.records import OpRecord
from compiler_core.adapters.protobuf.text import TextMessage, quoted
from compiler_core.adapters.steps import ExternalStep
from compiler_core.pipeline import IMPORT
from compiler_core.support.errors import PasslensError
from compiler_core.triage.report import Culprit, Kind

_WEIGHTS = ("value", "value_data")


def cut_dumps(steps: Sequence[ExternalStep], culprit: Culprit) -> dict[str, str]:
    """Texts by file name: the culprit's stage and, unless that is the first, the one before it."""
    stages = [(x.name, x.model) for x in steps if isinstance(x.model, Path) and x.graph_name]
    index = 0 if culprit.step == IMPORT else [name for name, _ in stages].index(culprit.step)
    if culprit.kind is not Kind.DESCRIPTOR_MISMATCH or is_om(stages[index][1]):
        raise PasslensError("of GE's graphs, only a mismatched edge in a text dump can be reduced")
    producer = (culprit.tensor or "").rpartition(":")[0]
    texts = {}
    for place, (name, path) in enumerate(stages[max(index - 1, 0) : index + 1]):
        is_culprit = name == stages[index][0]
        # Of the stage before, one op is enough, and cannot hold a mismatch of its own.
        field, text = _cut(path, [producer, culprit.node or ""] if is_culprit else [producer])
        form = "onnx_{}.pbtxt" if field == "node" else "proto_{}.txt"
        texts["ge_" + form.format(f"{place:08}_graph_0_{name}")] = text
    return texts


def _cut(path: Path, names: Collection[str]) -> tuple[str, str]:
    records = read_file(path)
    build_graph(records)  # which gives the ops their unique names
    found = [
        (record, ops) for record in records if (ops := [op for op in record.ops if op.unique_name in names])
    ]
    record, ops = found[0] if found else next((each, each.ops[:1]) for each in records if each.ops)
    field = "node" if "node" in record.source.fields else "op"
    assert isinstance(record.source, TextMessage)
    kept = [_alone(op, {each.name for each in ops}) for op in ops]
    graph = TextMessage(record.source.file, 0, {"name": [quoted(record.name)], field: kept})
    return field, "\n".join(TextMessage(graph.file, 0, {"graph": [graph]}).lines()) + "\n"


def _alone(op: OpRecord, kept: Collection[str]) -> TextMessage:
    """The op as it was written, without its weights and its edges to ops that are gone."""
    assert isinstance(op.source, TextMessage)
    inputs = [quoted(f"{each[0]}:{each[1]}" if each and each[0] in kept else "") for each in op.inputs]
    attr = [each for each in op.source.messages("attr") if each.text("key") not in _WEIGHTS]
    attribute = [each for each in op.source.messages("attribute") if each.text("name") not in _WEIGHTS]
    dropped: dict[str, list[str]] = {
        name: [] for name in ("src_name", "src_index", "dst_name", "dst_index", "subgraph_name")
    }
    return op.source.changed(input=inputs, attr=attr, attribute=attribute, **dropped)
