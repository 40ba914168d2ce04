"""A decoder is triaged in both phases: an empty cache leaves untried whatever reads the cache."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from operator import le
from typing import TYPE_CHECKING

from compiler_core.backend.kv_cache import cache_updates
from compiler_core.metadef import Value
from compiler_core.pipeline import IMPORT
from compiler_core.support.errors import PasslensError
from compiler_core.triage.inputs import BATCH
from compiler_core.triage.outputs import Outputs
from compiler_core.triage.report import Report, Unchecked

from ..loading.decoders import Phase
from ..loading.input_shapes import Shapes

if TYPE_CHECKING:
    from ..driver.compilation import Compilation
    from ..driver.model_sizes import ModelSizes

FEW_TOKENS = 5


def has_two_phases(compilation: Compilation) -> bool:
    sizes = compilation.inputs.sizes
    return sizes.is_phase_open and sizes.phase is not None and not sizes.phase.cached


def with_decoding(
    first: Report,
    compilation: Compilation,
    prefilled: Callable[[], Outputs],
    triage: Callable[[dict[str, Value]], Report],
) -> Report:
    """The verdict on a prefill, joined with that on one more token."""
    prefill, decoder = compilation.inputs.sizes.phase, compilation.inputs.sizes.decoder
    assert prefill is not None and decoder is not None
    decode = Phase(decoder.step, prefill.tokens)
    if decoder.longest and decode.total > decoder.longest:  # its prompt fills its cache
        return first
    try:
        shapes = compilation.inputs.sizes.shapes_for(decode)
    except PasslensError as error:
        return _joined(first, Report.of(None, (Unchecked(IMPORT, str(error)),)))
    values = _decoding_inputs(compilation, decode, shapes, prefilled())
    second = triage(values)
    if second.culprit:
        note = f"this shows only when {decode}, and not in {prefill}"
        note += f"; --decode {decode.cached} opens it" if decode.tokens == 1 else ""
        return replace(second, notes=(note, *second.notes), inputs=second.inputs or values)
    return _joined(
        replace(first, notes=(f"it was tried on {prefill}, and on {decode}", *first.notes)), second
    )


def _decoding_inputs(
    compilation: Compilation, phase: Phase, shapes: Shapes, outputs: Outputs
) -> dict[str, Value]:
    """With the prefill's cache. Random keys are unlike any that the model makes, and amplify its rounding."""
    graph = compilation.steps[0].graph
    values = compilation.inputs.random(graph, shapes, phase=phase)
    by_tensor = {node.inputs[0]: outputs.get(node.attrs["name"]) for node in graph.output_nodes}
    for update in cache_updates(graph, compilation.registry):
        name, cache = update.past.attrs["name"], by_tensor.get(update.present)
        if cache is not None and cache.ndim == len(shapes[name]) and all(map(le, cache.shape, shapes[name])):
            values[name][tuple(map(slice, cache.shape))] = cache  # a static one may have more room now
    return values


def _joined(first: Report, second: Report) -> Report:
    unchecked = tuple(dict.fromkeys((*first.unchecked, *second.unchecked)))
    return replace(
        first,
        verdict=Report.of(None, unchecked).verdict,
        unchecked=unchecked,
        distance=max((x for x in (first.distance, second.distance) if x is not None), default=None),
        notes=tuple(dict.fromkeys((*first.notes, *second.notes))),
    )


def other_batch(sizes: ModelSizes, own: Shapes) -> list[Shapes]:
    """The other sizes that are tried. A decoder's lengths hold only together."""
    phase = sizes.phase_of(own)
    if phase and not sizes.bound:
        with suppress(PasslensError):  # the model fixes a length
            return [sizes.shapes_for(Phase(1, FEW_TOKENS) if phase.cached else Phase(FEW_TOKENS, 0), BATCH)]
    return []
