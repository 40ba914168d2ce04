"""The choices that a compilation is made with, already read and checked."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from .support.errors import PasslensError

PRECISIONS = ("auto", "origin", "fp16", "bf16", "mixed", "int8", "score")
# Two more that ATC has: `mixed` in bfloat16, and float16 for the cube's ops alone.
ATC_PRECISIONS = ("mixed_bf16", "cube_fp16")
BY_LISTS = ("mixed", *ATC_PRECISIONS)
PLACEMENTS = ("all", "cost")
LAYOUTS = ("optimal", "greedy", "nd")
RANGES = ("mse", "percentile", "minmax")
SCHEDULERS = ("list", "gradient")

TOLERANCE = 2e-2  # how far half precision may move an output, as a relative Euclidean distance

# Other names for the same modes; all but the first are those of ATC's `precision_mode` and its `_v2`.
PRECISION_ALIASES = {
    "fp32": "origin",
    "must_keep_origin_dtype": "origin",
    "force_fp16": "fp16",
    "allow_mix_precision": "mixed",
    "allow_mix_precision_fp16": "mixed",
    "mixed_float16": "mixed",
    "mixed_hif8": "mixed",
    "allow_mix_precision_bf16": "mixed_bf16",
    "mixed_bfloat16": "mixed_bf16",
    **dict.fromkeys(("allow_fp32_to_fp16", "force_fp32", "cube_fp16in_fp32out", "cube_hif8"), "cube_fp16"),
    "allow_fp32_to_bf16": "origin",
}


@dataclass(frozen=True)
class KeepDtype:
    """What must keep its dtype: nodes by their names in the source, and whole op types."""

    nodes: tuple[str, ...] = ()
    ops: tuple[str, ...] = ()


@dataclass(frozen=True)
class MixList:
    """Op types that change their list under `mixed`. One that leaves a list and joins none is grey."""

    added: Mapping[str, str] = field(default_factory=dict)  # op type: the list that it joins
    removed: Mapping[str, str] = field(default_factory=dict)  # op type: the list that it leaves


@dataclass(frozen=True)
class Options:
    """Raises `PasslensError` for a value that is not allowed."""

    input_shape: Mapping[str, tuple[int, ...]] = field(default_factory=dict)
    input_values: Mapping[str, int] = field(default_factory=dict)  # of inputs that sizes depend on
    disable: frozenset[str] = frozenset()  # passes and rules
    precision: str = "auto"  # an alias is turned into our name
    keep_dtype: KeepDtype = field(default_factory=KeepDtype)
    modify_mixlist: MixList = field(default_factory=MixList)
    source_ops: Mapping[str, str] = field(default_factory=dict, repr=False)  # by node, for those two
    placement: str = "all"
    layout: str = "optimal"
    memory_reuse: bool = True
    streams: int | None = None  # at most this many for kernels; None: as many as the device has
    aipp: bool = False
    overlap: bool = True  # communication between devices may run beside computation
    scheduler: str = "list"
    ranges: str = "mse"  # how int8 chooses where to clip
    error_budget: float | None = None  # how far a search may move the outputs; None: the search's own default
    search_seconds: float | None = None  # for each pass that searches; None: the pass's own default
    seed: int = 0

    def __post_init__(self) -> None:
        object.__setattr__(self, "precision", precision_mode(self.precision))
        object.__setattr__(self, "placement", _choice("placement", self.placement, PLACEMENTS))
        object.__setattr__(self, "layout", _choice("layout", self.layout, LAYOUTS))
        object.__setattr__(self, "scheduler", _choice("scheduler", self.scheduler, SCHEDULERS))
        object.__setattr__(self, "ranges", _choice("range method", self.ranges, RANGES))
        check_amount("the error budget", self.error_budget)
        check_amount("the time for a search", self.search_seconds)
        if self.streams is not None and (type(self.streams) is not int or self.streams < 1):
            raise PasslensError(f"streams must be a whole number of at least 1, not {self.streams!r}")


def precision_mode(name: str) -> str:
    """Our name for a precision mode, from any of its names."""
    name = _choice("precision", name, (*PRECISIONS, *ATC_PRECISIONS, *PRECISION_ALIASES))
    return PRECISION_ALIASES.get(name, name)


def check_amount(what: str, value: object) -> None:
    is_number = isinstance(value, int | float) and not isinstance(value, bool)
    if value is not None and not (is_number and value >= 0):  # type: ignore[operator]
        raise PasslensError(f"{what} must be a number of at least 0, not {value!r}")


def _choice(option: str, value: str, choices: tuple[str, ...]) -> str:
    if not isinstance(value, str) or value.lower() not in choices:
        raise PasslensError(f"there is no {option} {value!r}; choose from {', '.join(choices)}")
    return value.lower()


def budget_of(options: Options) -> float:
    return TOLERANCE if options.error_budget is None else options.error_budget
