"""fusion_result.json, in which ATC counts how often each fusion pass matched and how often it took effect."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from compiler_core.support.errors import PasslensError
from compiler_core.support.text_files import in_lower_case

SECTIONS = {"graph_fusion": "GraphFusion", "ub_fusion": "UBFusion"}  # as a switch file calls them
GRAPH_ID = "session_and_graph_id"
_BETWEEN = re.compile(r"[\s,]*")


class FusionCount(NamedTuple):
    name: str
    section: str
    matched: int
    applied: int
    graph: str = ""  # as the names of GE's dumps have it, such as graph_11


def parse_fusion_result(text: str, file: str) -> list[FusionCount]:
    objects = (graph for each in _objects(text, file) for graph in _unkeyed(each))
    graphs = [in_lower_case(each, file) if isinstance(each, dict) else None for each in objects]
    keys = {*SECTIONS, GRAPH_ID, "graphid"}
    if not text.strip() or any(each is None or (each and not keys & each.keys()) for each in graphs):
        raise PasslensError(f"{file} is not a fusion_result.json, which has graph_fusion and ub_fusion")
    return [count for each in graphs if each for count in _counts(each, file)]


def totals(counts: Sequence[FusionCount], graph: str = "") -> list[FusionCount]:
    """Of this graph if the file knows it, or else of all together. Those that took effect come first."""
    sums: dict[tuple[str, str], tuple[int, int]] = {}
    for each in [x for x in counts if x.graph == graph.removeprefix("aclop_")] or counts:
        matched, applied = sums.get(each[:2], (0, 0))
        sums[each[:2]] = matched + each.matched, applied + each.applied
    found = (FusionCount(*key, *numbers) for key, numbers in sums.items())
    return sorted(found, key=lambda each: (-each.applied, -each.matched, each.name))


def _objects(text: str, file: str) -> Iterator[Any]:
    """Files have a list of them, or one after the other."""
    decoder, at = json.JSONDecoder(), 0
    while (gap := _BETWEEN.match(text, at)) and gap.end() < len(text):
        try:
            value, at = decoder.raw_decode(text, gap.end())
        except (ValueError, RecursionError) as error:
            raise PasslensError(f"{file} is not valid JSON: {error}") from error
        yield from (each for each in (value if isinstance(value, list) else [value]) if each is not None)


def _unkeyed(value: Any) -> list[Any]:
    """The newest files hold all graphs in one object, under keys such as session_and_graph_id_0_1."""
    if isinstance(value, dict) and all(key.lower().startswith(f"{GRAPH_ID}_") for key in value):
        return [
            each | {GRAPH_ID: key} if isinstance(each, dict) else each for key, each in value.items() if each
        ]
    return [value]


def _counts(graph: dict[str, Any], file: str) -> Iterator[FusionCount]:
    id = str(graph.get(GRAPH_ID) or graph.get("graphid", "")).rpartition("_")[2]
    for key, section in SECTIONS.items():
        passes = graph.get(key) or {}
        if not isinstance(passes, dict) or not all(isinstance(each, dict) for each in passes.values()):
            raise PasslensError(f"{file}: {key} must give match_times and effect_times for each pass")
        for name, counts in passes.items():
            words = [str(in_lower_case(counts, file).get(x)).strip() for x in ("match_times", "effect_times")]
            if not all(re.fullmatch("[0-9]{1,18}", word) for word in words):
                raise PasslensError(f"{file}: match_times and effect_times of {name} must be whole numbers")
            yield FusionCount(name.strip(), section, int(words[0]), int(words[1]), f"graph_{id}")
