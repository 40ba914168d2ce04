"""A subgraph is compiled once, and called many times.

    Subgraph { body } ─┬─► CallSubgraph(prefix="layer0.") ─► CallSubgraph(prefix="layer1.")
                       └───────────────────────────────────────┘

One node holds the body, so passes meet it once. A call reads that node's handle, whose descriptor tells it
what the body takes and gives. The body's weights are `WeightPerCall`s, which the call's prefix picks from.
"""

from dataclasses import dataclass

from ..ir import Graph, TensorDesc
from ..ir.calls import current_prefix, under_prefix
from ..ir.dims import shapes_conflict
from ..ir.handles import SubgraphDesc
from ..metadef import Attribute, Family, InferenceError, Op, Port, Site, Trait, Value
from ._joins import seen_from_outside


@dataclass(frozen=True, eq=False)
class Closure:
    """The value of a subgraph's handle."""

    name: str
    body: Graph
    captures: tuple[Value, ...]  # the subgraphs that it calls


class Subgraph(Op):
    """Holds a graph that its calls share. It is compiled once, and runs only when it is called."""

    family = Family.CONTROL
    traits = Trait.RAW
    inputs = ()
    attributes = {"body": Attribute(Graph, required=True), "effects": Attribute(int, default=0)}

    def infer(self, site: Site, *captures: TensorDesc) -> TensorDesc:
        body: Graph = site["body"]
        takes = tuple(node.attrs["desc"] for node in body.input_nodes[: len(body.inputs) - len(captures)])
        results = site.infer_body("body", [*takes, *captures])
        return SubgraphDesc.between(takes, tuple(seen_from_outside(each, takes) for each in results))

    def evaluate(self, site: Site, *captures: Value) -> Closure:
        return Closure(site.node.name, site["body"], captures)


class CallSubgraph(Op):
    """Runs a subgraph, with the weights and buffers whose names start with `prefix`."""

    family = Family.CONTROL
    traits = Trait.RAW
    inputs = (Port("subgraph", "S"), Port("X", optional=True, variadic=True, mixed=True))
    outputs = (Port("Y", optional=True, variadic=True, mixed=True),)
    attributes = {
        "subgraph": Attribute(str, required=True),  # the name of the Subgraph node
        "prefix": Attribute(str, default=""),
        "effects": Attribute(int, default=0),  # the body uses buffers, or draws random numbers
        "devices": Attribute(int, is_list=True),  # if the body works on several
        "result_devices": Attribute(int, is_list=True),  # likewise
    }

    def traits_of(self, site: Site) -> Trait:
        return self.traits | Trait.EFFECTS if site["effects"] else self.traits

    def infer(self, site: Site, subgraph: TensorDesc, *arguments: TensorDesc) -> list[TensorDesc]:
        if not isinstance(subgraph, SubgraphDesc):
            raise InferenceError(f"it must be given a subgraph, not {subgraph}", where="subgraph")
        check_arguments(site["subgraph"], subgraph.takes, arguments)
        return list(subgraph.gives)

    def evaluate(self, site: Site, subgraph: Closure, *arguments: Value) -> tuple[Value, ...]:
        with under_prefix((current_prefix() or "") + site["prefix"]):
            return tuple(site.runtime.run(subgraph.body, [*arguments, *subgraph.captures]))


def check_arguments(name: str, takes: tuple[TensorDesc, ...], given: tuple[TensorDesc, ...]) -> None:
    if len(given) != len(takes):
        message = f"{name} takes {len(takes)} inputs but is given {len(given)}"
        raise InferenceError(message, expected=len(takes), actual=len(given))
    for index, (wanted, desc) in enumerate(zip(takes, given, strict=True)):
        same_type = (wanted.dtype, wanted.container) == (desc.dtype, desc.container)
        if not same_type or not desc.format.is_plain or shapes_conflict(wanted.shape, desc.shape):
            message = f"input {index} of {name} must be {wanted}, not {desc}"
            raise InferenceError(message, where="X", expected=wanted, actual=desc)
