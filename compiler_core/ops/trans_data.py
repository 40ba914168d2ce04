"""TransData: the op that changes a tensor's format."""

from ..ir import Array, Format, TensorDesc
from ..metadef import Attribute, Family, InferenceError, Op, Port, Site, Trait, at_least, one_of


class TransData(Op):
    """Copies a tensor into another memory format. Its logical value stays the same."""

    family = Family.CONVERSION
    traits = Trait.RAW
    inputs = (Port("X"),)
    attributes = {
        "format": Attribute(str, required=True, range=one_of(*Format)),
        "groups": Attribute(int, 1, range=at_least(1)),
    }
    formats = {"X": tuple(Format)}

    def infer(self, site: Site, x: TensorDesc) -> TensorDesc:
        format = Format(site["format"])
        if not format.fits_rank(x.origin.rank):
            raise InferenceError(f"{format} cannot hold a tensor of rank {x.origin.rank}", where="format")
        return x.lower(format=format, groups=site["groups"])

    def evaluate(self, site: Site, x: Array) -> Array:
        [source] = filter(None, site.inputs)
        return site.node.desc().pack(source.unpack(x))
