"""What the compiler has to say about a graph."""

from dataclasses import dataclass
from enum import StrEnum


class Severity(StrEnum):
    ERROR = "error"
    WARNING = "warning"


class Code(StrEnum):
    """Scripts match on these, so a code never changes."""

    UNKNOWN_OP = "unknown-op"
    INPUT_COUNT = "input-count"
    OUTPUT_COUNT = "output-count"
    INPUT_DTYPE = "input-dtype"
    INPUT_FORMAT = "input-format"
    ATTRIBUTE_MISSING = "attribute-missing"
    ATTRIBUTE_UNKNOWN = "attribute-unknown"
    ATTRIBUTE_TYPE = "attribute-type"
    ATTRIBUTE_RANGE = "attribute-range"
    INFERENCE_FAILED = "inference-failed"
    EDGE_MISMATCH = "edge-mismatch"
    MEMORY_OVERLAP = "memory-overlap"
    UNKNOWN_ORIGIN = "unknown-origin"
    OTHER_GRAPHS = "other-graphs"
    DEPRECATED_OP = "deprecated-op"
    DEPRECATED_ATTRIBUTE = "deprecated-attribute"
    CHANGED_DEFAULT = "changed-default"
    NO_KERNEL = "no-kernel"
    RUNTIME_RISK = "runtime-risk"
    DEFAULT_SIZE = "default-size"
    NO_EFFECT = "no-effect"
    GENERATED_INPUTS = "generated-inputs"
    TIME_LIMIT = "time-limit"
    BUDGET_MISSED = "budget-missed"
    UNBOUND_WEIGHTS = "unbound-weights"
    MALFORMED_MODEL = "malformed-model"
    GRAPH_BREAK = "graph-break"
    PASS_FAILED = "pass-failed"


@dataclass(frozen=True, slots=True)
class Diagnostic:
    code: Code
    message: str
    node: str | None = None  # its name; None where the whole graph or an option is meant
    node_id: int | None = None
    where: str = ""  # the port or attribute
    expected: str = ""
    actual: str = ""
    hint: str = ""
    severity: Severity = Severity.ERROR
    step: str = ""
    rule: str = ""  # the rule that raised, or never settled, if that is why a pass failed
    until: str = ""  # the later step of another compiler at which it no longer holds

    @property
    def is_error(self) -> bool:
        return self.severity is Severity.ERROR
