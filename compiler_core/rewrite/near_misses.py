"""How near a rule's pattern came to matching two adjacent nodes. Passes record only the nearest misses."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ..ir import Node, Ref
from .editor import Editor
from .patterns import Match, Matcher
from .rules import Rule

MOST_ROOTS = 16  # a pattern is matched from its last node, which may lie further on


class Obstacle(NamedTuple):
    """What kept a rule from fusing two nodes."""

    rule: str
    message: str
    at: int  # the node at fault
    nearness: float  # the share of the rule's conditions that were met


def near_misses(editor: Editor, rules: Sequence[Rule], producer: Node, user: Node) -> Iterator[Obstacle]:
    for root in _from_here_on(editor, user):
        for rule in rules:
            if rule.pattern is None or root.op not in (rule.pattern.root_ops or {root.op}):
                continue
            matcher, result = Matcher(editor, rule.outdated), Ref(root.id)
            is_match = any(matcher.matches(rule.pattern, result, Match({"root": result})))
            miss = None if is_match else matcher.nearest
            if miss and {producer.id, user.id} <= {*miss.so_far.nodes}:
                matched = len(miss.so_far.nodes)
                yield Obstacle(
                    rule.name, miss.message, miss.at, matched / max(rule.pattern.size, matched + 1)
                )


def _from_here_on(editor: Editor, node: Node) -> list[Node]:
    found = [node]
    for each in found:  # it grows as we go
        users = (user for user in editor.users(each.id) if user.is_operator and user not in found)
        found += list(users)[: MOST_ROOTS - len(found)]
    return found
