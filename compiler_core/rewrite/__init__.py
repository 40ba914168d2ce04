"""Changing graphs: the editor, patterns, rules, and the driver that records what it did and refused."""

from .driver import apply_rules
from .editor import Editor
from .patterns import Pattern, any_of, constant, either, having, op, optional, var
from .records import Reason, Refusal, Rewrite, replay
from .rules import Builder, Rule, rule
from .tensor import RefusedError, Tensor, require

__all__ = [
    "Builder",
    "Editor",
    "Pattern",
    "Reason",
    "Refusal",
    "RefusedError",
    "Rewrite",
    "Rule",
    "Tensor",
    "any_of",
    "apply_rules",
    "constant",
    "either",
    "having",
    "op",
    "optional",
    "replay",
    "require",
    "rule",
    "var",
]
