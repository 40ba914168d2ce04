"""The nodes at a graph's edge: inputs, weights and outputs."""

from ..ir import Array, Format, TensorDesc, Weight
from ..metadef import Attribute, Family, InferenceError, Op, Port, Site, Trait, Value


class Input(Op):
    """A tensor that the caller feeds. With a `default`, it may be left out."""

    family = Family.BOUNDARY
    traits = Trait.RAW
    inputs = ()
    attributes = {
        "name": Attribute(str, required=True),
        "desc": Attribute(TensorDesc),  # a nested graph's inputs get theirs from the node around it
        "default": Attribute(Weight),
    }

    def infer(self, site: Site) -> TensorDesc:
        desc: TensorDesc | None = site["desc"]
        if desc is None:
            raise InferenceError(f"{site['name']} has no type", hint="Declare its dtype in the model.")
        return desc

    def propagate(self, site: Site) -> Array | None:
        return self.infer(site).value


class Constant(Op):
    """A weight, or any other tensor that is known at compile time."""

    family = Family.BOUNDARY
    traits = Trait.RAW
    inputs = ()
    attributes = {"value": Attribute(Weight, required=True)}

    def infer(self, site: Site) -> TensorDesc:
        return site.node.weight.desc

    def propagate(self, site: Site) -> Array | None:
        return site.node.weight.desc.value

    def evaluate(self, site: Site) -> Array:
        return site.node.weight.load()


class Output(Op):
    """A tensor that the caller receives."""

    family = Family.BOUNDARY
    traits = Trait.RAW
    inputs = (Port("X"),)
    outputs = ()
    attributes = {"name": Attribute(str, required=True)}
    formats = {"X": tuple(Format)}

    def infer(self, site: Site, x: TensorDesc) -> list[TensorDesc]:
        return []

    def evaluate(self, site: Site, x: Value) -> tuple[()]:
        return ()
