"""FusedKernel: several ops that share one kernel."""

from ..ir import Format, Graph, TensorDesc
from ..metadef import Attribute, Family, Op, Port, Site, Trait, Value


class FusedKernel(Op):
    """Runs its body as one kernel, so that the tensors inside never leave the chip."""

    family = Family.ARITHMETIC
    traits = Trait.RAW | Trait.SEALED
    inputs = (Port("X", variadic=True, mixed=True),)
    outputs = (Port("Y", variadic=True, mixed=True),)
    attributes = {"body": Attribute(Graph, required=True)}
    formats = {"X": tuple(Format)}

    def infer(self, site: Site, *inputs: TensorDesc) -> list[TensorDesc]:
        return site.infer_body("body", inputs)

    def evaluate(self, site: Site, *inputs: Value) -> tuple[Value, ...]:
        return tuple(site.runtime.run(site["body"], inputs))
