"""A source as text to edit, and edited text as a source. The text is only ever parsed as ONNX."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import onnx
import onnx.parser
import onnx.printer

from compiler_core.ir import Graph, Weight
from compiler_core.ir.external_weights import externals
from compiler_core.ir.graph import CycleError, in_order
from compiler_core.ir.metadata import merge_metadata
from compiler_core.metadef import Registry
from compiler_core.metadef.validation import validate_graph
from compiler_core.onnx import export_model, import_model, parse_text, read_model
from compiler_core.onnx.reader import TEXT_SUFFIXES
from compiler_core.ops import builtin_registry
from compiler_core.support.errors import PasslensError
from compiler_core.support.text_files import decode_text, read_text

from ..loading.model_source import Source
from ..loading.sources import list_samples
from .kept_weights import MOST_SHOWN, KeptWeights, extract_weights
from .onnx_text import Lines, TextError, one_entry_a_line, readable_back, syntax_error, without_numbers
from .per_source import PerSource

LONGEST = 4 << 20  # characters
LONGEST_AS_WRITTEN = 1 << 20  # a longer file is mostly numbers, and is printed afresh


@dataclass(frozen=True)
class Draft:
    text: str
    kept: Mapping[str, Weight]
    # For edited text: the source that it started from. An upload's weights live as long as that does.
    original: Source | None = None

    @cached_property
    def lines(self) -> Lines:
        return Lines(self.text)


_drafts: PerSource[Draft] = PerSource()


def as_opened(source: Source) -> Source:
    """The source before any edit."""
    draft = _drafts.find(source)
    return (draft and draft.original) or source


def draft_of(source: Source, registry: Registry | None = None) -> Draft:
    if source.stages or source.is_opaque:
        raise PasslensError("another compiler's steps cannot be edited; open one of its graphs alone")
    return _drafts.get(source, lambda: _first_draft(source, registry or builtin_registry()))


def edited(source: Source, text: str, registry: Registry | None = None) -> Source:
    """Raises `TextError`."""
    old = draft_of(source, registry)
    if len(text) > LONGEST:
        raise TextError(f"the text is longer than {LONGEST:,} characters", None)
    original = old.original or source
    draft = replace(old, text=_decoded(text), original=original)
    graph = _with_marks(_imported(draft), original.graph)
    new = Source(source.name, graph, ops=source.ops, lineage=source.lineage)
    _drafts.get(new, lambda: draft)
    return new


def _decoded(text: str) -> str:
    try:
        return decode_text(text.encode(errors="replace"), "the text")
    except PasslensError as error:
        raise TextError(str(error), None) from None


def _imported(draft: Draft) -> Graph:
    lines = draft.lines  # first, as it refuses text that would overflow the parser's stack
    try:
        return import_model(parse_text(draft.text), weights=KeptWeights(draft.kept))
    except PasslensError as error:
        if isinstance(error.__context__, onnx.parser.ParseError):
            raise syntax_error(str(error)) from None
        raise TextError(str(error), lines.of_error(error)) from None


def _first_draft(source: Source, registry: Registry) -> Draft:
    path = source.model_file
    written = _as_written(source, path)
    if written is not None:
        model = parse_text(written)
    elif path:
        model = read_model(path)
    elif source.model:
        model = onnx.ModelProto()
        model.CopyFrom(source.model)
    elif external := next(externals(source.graph), None):
        raise PasslensError(f"the text has no way to name an external weight, such as {external.name}")
    else:
        model = export_model(validate_graph(source.graph, registry)[0], registry)
    kept = extract_weights(model, source.graph, path)
    if written is not None and len(written) <= LONGEST_AS_WRITTEN:
        return Draft(without_numbers(written, _large(kept)), kept)
    for field in ("doc_string", "metadata_props", "producer_name", "producer_version"):
        model.ClearField(field)
    return Draft(one_entry_a_line(readable_back(onnx.printer.to_text(model))).rstrip() + "\n", kept)


def _large(kept: Mapping[str, Weight]) -> set[str]:
    """What a person has written reads back, so only its size can be against it."""
    return {name for name, weight in kept.items() if weight.desc.elements > MOST_SHOWN}


def _as_written(source: Source, path: Path | None) -> str | None:
    if path:
        return read_text(path) if path.suffix.lower() in TEXT_SUFFIXES else None
    texts = (each.text for each in list_samples() if each.name == source.name and not each.script)
    return next((text for text in texts if source.model and parse_text(text) == source.model), None)


def _with_marks(graph: Graph, original: Graph) -> Graph:
    """The text has no place for a node's module, device, stream or effect edges. Its name carries them."""
    old = {node.name: node for node in original}
    ids = {node.name: node.id for node in graph}
    nodes = dict(graph.nodes)
    for node in (each for each in graph if each.name in old):
        was = old[node.name]
        after = tuple(ids[name] for id in was.after if (name := original[id].name) in ids)
        marks = {"scope": was.scope, "device": was.device, "side_stream": was.side_stream, "after": after}
        nodes[node.id] = replace(node, **marks)  # type: ignore[arg-type]
    try:
        return replace(
            graph, nodes=in_order(nodes), metadata=merge_metadata(original.metadata, graph.metadata)
        )
    except CycleError:
        raise TextError("the edit puts a node before one whose effect it must wait for", None) from None
