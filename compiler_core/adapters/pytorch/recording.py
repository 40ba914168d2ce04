"""What the worker has recorded of a compilation. It is JSON, and a folder that holds it can be opened.

A change lists the nodes of one graph after one rule, as indices into a table that all changes share.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from compiler_core.support.errors import PasslensError
from compiler_core.support.text_files import read_text

from .worker import FORMAT_VERSION


@dataclass(frozen=True)
class NodeRecord:
    name: str
    kind: str  # FX's: placeholder, get_attr, call_function, call_method, call_module or output
    op: str
    inputs: Sequence[str]
    attrs: Mapping[str, Any]
    results: Sequence[Mapping[str, Any] | None]
    # Of Dynamo's graph.
    label: str = ""  # what the user calls an input
    is_weight: bool = False
    scope: Sequence[str] = ()
    line: str = ""
    # Of the graph that AOTAutograd has traced.
    source: str | None = None  # the node of Dynamo's graph that it comes from
    is_gradient: bool = False
    is_random: bool = False
    decompositions: Sequence[str] = ()

    @property
    def is_operator(self) -> bool:
        return self.kind.startswith("call")


@dataclass(frozen=True)
class Change:
    phase: str
    step: str
    graph: int  # its number, as graph breaks give several
    part: str  # "forward", "backward" or, before a partition, ""
    rule: str | None
    nodes: Sequence[int]
    kernels: Sequence[Mapping[str, Any]] = ()  # each with its name, nodes and code
    library_calls: Sequence[str] = ()  # the nodes for which no code is generated
    lowerings: Mapping[str, Sequence[str]] = field(default_factory=dict)  # each rule with its nodes


@dataclass(frozen=True)
class RuleRecord:
    kind: str  # pass, pattern, decomposition or lowering
    switch: str  # the Python that switches it off
    listings: Sequence[Mapping[str, Any]]  # each with its file, line and text


@dataclass(frozen=True)
class Failure:
    step: str
    message: str
    graph: int = 0
    part: str = ""
    suspects: Mapping[str, Sequence[str]] = field(default_factory=dict)  # each rule with its nodes


@dataclass(frozen=True)
class Recording:
    engine: str
    nodes: Sequence[NodeRecord] = ()
    changes: Sequence[Change] = ()
    rules: Mapping[str, RuleRecord] = field(default_factory=dict)
    breaks: Sequence[str] = ()  # for each graph, why it ends before the function does
    failure: Failure | None = None
    preamble: str = ""  # the Python that must come before any switch
    left_out: Sequence[str] = ()  # what was compiled but is not here
    backward: bool = False  # whether a captured script has taken gradients through its graphs

    @staticmethod
    def read(path: Path) -> "Recording":
        try:
            given = json.loads(read_text(path))
            if given["version"] != FORMAT_VERSION:
                raise PasslensError(
                    f"{path} has version {given['version']} of the format, and we read only {FORMAT_VERSION}"
                )
            return Recording(
                given["engine"],
                [NodeRecord(**each) for each in given["nodes"]],
                [Change(**each) for each in given["changes"]],
                {name: RuleRecord(**each) for name, each in given["rules"].items()},
                given["breaks"],
                given["failure"] and Failure(**given["failure"]),
                given["preamble"],
                given["left_out"],
                given.get("backward", False),
            )
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
            raise damaged(path, error) from None


def damaged(path: Path, error: Exception) -> PasslensError:
    return PasslensError(
        f"{path} is not a whole recording of torch.compile ({type(error).__name__}: {error})"
    )
