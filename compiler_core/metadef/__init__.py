"""MetaDef: how ops are defined (op.py), and how nodes are checked against them (validation.py)."""

from .diagnostics import Code, Diagnostic, Severity
from .op import Family, InferenceError, Op, Site, Trait, Value
from .registry import MetaDef, Registry, Tier
from .schema import Attribute, Port, at_least, one_of

__all__ = [
    "Attribute",
    "Code",
    "Diagnostic",
    "Family",
    "InferenceError",
    "MetaDef",
    "Op",
    "Port",
    "Registry",
    "Severity",
    "Site",
    "Tier",
    "Trait",
    "Value",
    "at_least",
    "one_of",
]
