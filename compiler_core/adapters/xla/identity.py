"""Which instruction of a dump continues which of the dump before.

An instruction keeps its name while it lives, but inlining and fusion clone it under a new one. A clone has
the same op, shape and metadata. Whatever else is new takes the id of the instruction whose readers it has
taken over, as a replacement does in our own passes.
"""

from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterator

from compiler_core.ir.names import Names

from .instances import Body, Instance

PLUMBING = ("parameter", "tuple", "get-tuple-element")  # they look alike in every computation


def _by_place(each: Instance) -> Hashable:
    return each.instruction.name, each.opcode, each.owner and each.owner.id


def _by_name(each: Instance) -> Hashable:
    return each.instruction.name, each.opcode, each.types


def _by_metadata(each: Instance) -> Hashable:
    return _as_clone(each), each.path, each.line


def _as_clone(each: Instance) -> Hashable:
    """Inlining puts the call's `op_name` before an instruction's own."""
    attrs = [pair for pair in each.instruction.attrs.items() if pair[0] not in each.instruction.called]
    place = (each.owner and each.owner.id) if each.opcode in PLUMBING else each.path[-1:]
    return each.opcode, each.types, tuple(attrs), each.instruction.literal, place


def identify(old: Body | None, new: Body, ids: Iterator[int], names: Names) -> None:
    """Gives each instance of `new` its id, its name and its origins."""
    fresh = list(new.walk())
    if old is None:
        for each in fresh:
            each.id, each.name = next(ids), names.take(each.instruction.name)
            each.origins = (each.name,)
        return
    matcher = _Matcher(list(old.walk()), fresh)
    for key in (_by_place, _by_name, _by_metadata, _as_clone, _by_place):
        matcher.by_key(key)
    matcher.by_readers(old, new)
    for each in fresh:
        was = matcher.earlier.get(each)
        each.id = was.id if was else next(ids)
        each.name = was.name if was and was.opcode == each.opcode else names.take(each.instruction.name)
    matcher.hand_on_origins()


class _Matcher:
    def __init__(self, old: list[Instance], new: list[Instance]) -> None:
        self.old, self.new = old, new
        self.earlier: dict[Instance, Instance] = {}
        self.heirs: set[Instance] = set()  # those that are matched only by their readers
        self._taken: set[Instance] = set()

    def by_key(self, key: Callable[[Instance], Hashable]) -> None:
        """In order, where several have the same."""
        waiting: dict[Hashable, deque[Instance]] = defaultdict(deque)
        for each in (each for each in self.old if each not in self._taken):
            waiting[key(each)].append(each)
        for each in (each for each in self.new if each not in self.earlier):
            if found := waiting.get(key(each)):
                self._pair(each, found.popleft())

    def by_readers(self, old: Body, new: Body) -> None:
        self._inherit(new.root, old.root)
        for each in self.new:
            before = self.earlier[each].bodies if each in self.earlier else {}
            for role in (role for role in each.bodies if role in before):
                self._inherit(each.bodies[role].root, before[role].root)
        for each in reversed(self.new):
            was = self.earlier.get(each)
            if was and (was.opcode, len(was.operands)) == (each.opcode, len(each.operands)):
                for pair in zip(each.operands, was.operands, strict=True):
                    self._inherit(*pair)

    def _inherit(self, now: Instance, was: Instance) -> None:
        is_free = now not in self.earlier and was not in self._taken
        if is_free and now.is_operator and was.is_operator and now.types == was.types:
            self._pair(now, was)
            self.heirs.add(now)

    def _pair(self, now: Instance, was: Instance) -> None:
        self.earlier[now], now.id = was, was.id
        self._taken.add(was)

    def hand_on_origins(self) -> None:
        """From the last to the first, so that a new instruction can stand for what its reader does."""
        models = {_by_metadata(each): each for each in self.old if each.path}
        models |= {(each.path, each.line): each for each in self.old if each.path and each.is_operator}
        readers: dict[Instance, Instance] = {}
        for each in reversed(self.new):
            was, reader = self.earlier.get(each), readers.get(each)
            model = was or models.get(_by_metadata(each)) or models.get((each.path, each.line)) or reader
            each.origins = model.origins if model else ()
            each.is_inserted = was.is_inserted if was else _only_moves(each)
            if each in self.heirs and was:
                each.origins = _union([*self._absorbed_by(was), was])
            if not was and (inner := [x for body in each.bodies.values() for x in body.instances.values()]):
                each.origins = _union([x for x in inner if x.is_operator]) or each.origins
            if model and each.is_operator:
                each.path, each.line = each.path or model.path, each.line or model.line
            readers |= dict.fromkeys(each.operands, each)
        for each in (each for each in self.new if not each.origins):
            if source := next(iter(each.operands), each.owner):
                each.origins, each.path, each.line = (
                    source.origins,
                    each.path or source.path,
                    each.line or source.line,
                )

    def _absorbed_by(self, replaced: Instance) -> list[Instance]:
        """The operators before it that have gone with it."""
        found, waiting = dict[Instance, None](), list(replaced.operands)
        while waiting:
            each = waiting.pop()
            if each.is_operator and each not in self._taken and each not in found:
                found[each] = None
                waiting += each.operands
        return list(reversed(found))


def _only_moves(new: Instance) -> bool:
    """Such an instruction does none of the model's work, and only borrows a neighbour's origins."""
    if new.opcode == "fusion":
        return all(x.is_inserted for body in new.bodies.values() for x in body.walk() if x.is_operator)
    return new.opcode in ("copy", "tuple", "get-tuple-element")


def _union(instances: list[Instance]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name for each in instances for name in each.origins))
