"""The base class of ops. One subclass holds all that the compiler knows about one op."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Flag, StrEnum, auto
from typing import TYPE_CHECKING, Any, ClassVar, Protocol

import numpy as np

from ..ir import Array, Dim, DType, Format, Graph, Node, TensorDesc
from ..support.errors import CancelToken
from .schema import Attribute, AttributeRange, Port

if TYPE_CHECKING:
    from .registry import Registry

Value = Any  # an array, a list of values for a sequence, or None for an empty optional


class Trait(Flag):
    """What passes may assume. They ask for traits, and keep no lists of op names."""

    NONE = 0
    ELEMENTWISE = auto()  # each output element depends on the elements at the same (broadcast) position
    COMMUTATIVE = auto()  # its two inputs can be swapped
    VIEW = auto()  # output 0 is input 0 under another shape
    MOVES_DATA = auto()  # it selects and copies elements but computes nothing, so it works on any dtype
    READS_SHAPE = auto()  # it looks at its input's shape, and not at its elements
    RANDOM = auto()
    EFFECTS = auto()  # it reads or writes something besides its tensors
    RAW = auto()  # it sees tensors as they are stored: neither unpacked nor widened to float32
    SEALED = auto()  # rules stay out of its nested graphs


class Family(StrEnum):
    """The kind of work that an op does. The page colours by it."""

    BOUNDARY = "input and output"
    CONVOLUTION = "convolution"
    MATRIX = "matrix"
    ATTENTION = "attention"
    ACTIVATION = "activation"
    ARITHMETIC = "arithmetic"
    NORMALIZATION = "normalization"
    POOLING = "pooling"
    REDUCTION = "reduction"
    SHAPE = "shape"
    INDEXING = "indexing"
    CONVERSION = "conversion"
    CONTROL = "control"
    COMMUNICATION = "communication"
    OTHER = "other"


class InferenceError(Exception):
    """An inferer's verdict that the inputs and attributes do not fit together."""

    def __init__(
        self, message: str, *, where: str = "", expected: object = "", actual: object = "", hint: str = ""
    ) -> None:
        super().__init__(message)
        self.where, self.expected, self.actual, self.hint = where, str(expected), str(actual), hint


class BodyFailedError(Exception):
    """A nested graph is invalid for the inputs that it was given. It has its own diagnostics."""


class Runtime(Protocol):
    """What the interpreter offers to an op that it evaluates."""

    cancel: CancelToken
    registry: Registry
    watchers: list[Callable[[Node, Sequence[Value]], None]]  # each sees every node's inputs

    def run(self, graph: Graph, inputs: Sequence[Value]) -> list[Value]: ...

    def random(self, node: Node) -> np.random.Generator: ...


class BodyInferer(Protocol):
    def __call__(self, name: str, inputs: Sequence[TensorDesc]) -> list[TensorDesc]:
        """Infers the nested graph `name` for these inputs, and gives its outputs. The last call counts."""


@dataclass(slots=True)
class Site:
    """One use of an op. `site["axis"]` is an attribute, or its default, or None."""

    node: Node
    defaults: Mapping[str, Any]
    inputs: Sequence[TensorDesc | None] = ()
    infer_body: BodyInferer = field(init=False)  # while inferring
    warn: Callable[[str], None] = field(init=False)  # while inferring
    runtime: Runtime = field(init=False)  # while the interpreter runs

    def __getitem__(self, name: str) -> Any:
        return self.node.attrs.get(name, self.defaults.get(name))

    def get(self, name: str, otherwise: Any) -> Any:
        value = self[name]
        return otherwise if value is None else value

    @property
    def output_count(self) -> int:
        return len(self.node.tensor_names)


class Op:
    """A standard op takes its ports and attributes from `onnx.defs`, and states only what that lacks."""

    name: ClassVar[str] = ""  # the class's name unless set
    family: ClassVar[Family] = Family.OTHER
    traits: ClassVar[Trait] = Trait.NONE
    ranges: ClassVar[Mapping[str, AttributeRange]] = {}  # by attribute
    formats: ClassVar[Mapping[str, tuple[Format, ...]]] = {}  # by port; elementwise ops take any
    deprecated: ClassVar[str] = ""  # what to use instead
    deprecated_attributes: ClassVar[Mapping[str, str]] = {}
    caches: ClassVar[Mapping[int, int]] = {}  # each input that is a KV cache: the output that continues it

    # For a standard op.
    since: ClassVar[int] = 1  # before this opset it meant something else, and runs on the host
    moved: ClassVar[Mapping[str, str]] = {}  # attributes of old opsets, and the inputs that they became

    # For an op that ONNX Runtime defines. It takes its ports and attributes from there, and keeps its opset.
    is_contrib: ClassVar[bool] = False

    # For an op that neither defines.
    inputs: ClassVar[tuple[Port, ...] | None] = None
    outputs: ClassVar[tuple[Port, ...]] = (Port("Y"),)
    attributes: ClassVar[Mapping[str, Attribute]] = {}
    types: ClassVar[Mapping[str, frozenset[DType]]] = {}

    def infer(self, site: Site, /, *inputs: Any, **unused: Any) -> TensorDesc | Sequence[TensorDesc | None]:
        """The outputs' descriptors, from logical inputs of known rank. Raises `InferenceError`."""
        raise NotImplementedError

    def evaluate(self, site: Site, /, *inputs: Any, **unused: Any) -> Value | tuple[Value, ...]:
        """The output, or a tuple of them. Half floats arrive as float32, and are rounded afterwards."""
        raise NotImplementedError(
            f"{site.node.op} is registered, but its class has no `evaluate` to compute it"
        )

    def propagate(self, site: Site, /, *inputs: Any, **unused: Any) -> Array | None:
        """Output 0's elements, from descriptors whose `value` is symbolic or missing, if the op can tell."""
        return None

    def output_format(self, site: Site, output: TensorDesc) -> Format:
        """The format of a result. By default it follows the first packed input that is not a filter."""
        for desc in site.inputs:
            if desc and not desc.format.is_plain and desc.format is not Format.FRACTAL_Z:
                return desc.format if desc.format.fits_rank(output.rank) else Format.ND
        return Format.ND

    def require_native(self, site: Site) -> None:
        """Raises `UnsupportedError` if the node uses a mode that only the host computes."""

    def cache_sizes(self, site: Site) -> Mapping[int, Dim]:
        """By axis, the sizes that its `caches` must have, even in a mode that only the host computes."""
        return {}

    def permitted_rounding(self, site: Site) -> Callable[[Array], Array] | None:
        """How a runtime may round input 0 for speed, where the node allows that. We never do."""
        return None

    def ambiguity(self, site: Site) -> str:
        """Why ONNX itself gives this node two meanings, if it does. We compute what ONNX Runtime does."""
        return ""

    def traits_of(self, site: Site) -> Trait:
        """For an op whose traits depend on its use, as Dropout is random only in training."""
        return self.traits
