"""The values of `--dim` and `--input-shape`, where a size may be open as atc has it: `-1`, or `1~64`."""

import operator
import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import NamedTuple

from compiler_core.ir import Dim, Shape, Sym
from compiler_core.support.errors import PasslensError
from compiler_core.support.text_files import did_you_mean

Shapes = dict[str, tuple[int, ...]]

_SIZE = re.compile(r"(-?[0-9]{1,18})(?:~(-1|[0-9]{1,18}))?")


class SizeRange(NamedTuple):
    least: int = 0
    most: int | None = None

    def holds(self, size: int) -> bool:
        return self.least <= size and (self.most is None or size <= self.most)

    def __str__(self) -> str:
        return "-1" if self == SizeRange() else f"{self.least}~{-1 if self.most is None else self.most}"


OpenShape = tuple[int | SizeRange, ...]


def read_shapes(given: str | Mapping[str, Sequence[int]] | None) -> dict[str, OpenShape]:
    if isinstance(given, str):
        return parse_input_shape(given)
    return {name: _checked(name, sizes) for name, sizes in (given or {}).items()}


def fixed_only(shapes: Mapping[str, OpenShape]) -> Shapes:
    numbers = {name: tuple(x for x in sizes if isinstance(x, int)) for name, sizes in shapes.items()}
    return {name: sizes for name, sizes in numbers.items() if len(sizes) == len(shapes[name])}


def closed_shapes(
    named: Mapping[str, OpenShape],
    known: Shapes,
    declared: Mapping[str, Shape | None],
    usual: Mapping[str, tuple[int, ...]],
) -> Shapes:
    """Both together. An open size is the model's own, the largest allowed, or the usual one."""

    def key(name: str, axis: int) -> Hashable:
        """Inputs that share a symbol share its range."""
        own = (declared.get(name) or ())[axis : axis + 1]
        return own[0] if own and isinstance(own[0], Sym) else (name, axis)

    ranges: dict[Hashable, list[SizeRange]] = defaultdict(list)
    for name, sizes in {**named, **known}.items():
        for axis, size in enumerate(sizes):
            ranges[key(name, axis)].append(_as_range(size))

    def chosen(name: str, axis: int, size: int | SizeRange) -> int:
        own, allowed = (declared.get(name) or ())[axis : axis + 1], ranges[key(name, axis)]
        if fixed := [each for each in (size, *own) if isinstance(each, int)]:
            return fixed[0]
        default = max([*usual.get(name, ())[axis : axis + 1], *(each.least for each in allowed), 1])
        return min((each.most for each in allowed if each.most is not None), default=default)

    return known | {name: tuple(chosen(name, *x) for x in enumerate(sizes)) for name, sizes in named.items()}


def narrowed(given: OpenShape, declared: Shape | None, wanted: Mapping[Dim, int]) -> OpenShape:
    """With the wanted size in place of each range that holds it."""
    if declared is None or len(declared) != len(given):
        return given
    pairs = zip(given, declared, strict=True)
    return tuple(wanted[x] if x in wanted and _as_range(size).holds(wanted[x]) else size for size, x in pairs)


def require_within(name: str, given: OpenShape, sizes: tuple[int, ...]) -> None:
    if len(given) != len(sizes) or not all(map(SizeRange.holds, map(_as_range, given), sizes)):
        raise PasslensError(
            f"the shape of {name} is given as {','.join(map(str, given))}, but it has {sizes}"
        )


def _as_range(size: int | SizeRange) -> SizeRange:
    return size if isinstance(size, SizeRange) else SizeRange(size, size)


def parse_input_shape(text: str) -> dict[str, OpenShape]:
    """Reads "a:1,3,224,224;b:-1,1~64". A name may hold colons, as TensorFlow's "input:0" does."""
    shapes: dict[str, OpenShape] = {}
    for part in filter(str.strip, text.split(";")):
        name, colon, sizes = (each.strip() for each in part.rpartition(":"))
        words = filter(None, re.split(r"[,x×\s]+", re.sub(r"\s*~\s*", "~", sizes.strip("[]()"))))
        found = [_SIZE.fullmatch(word) for word in words]
        if not name or not colon or not all(found):
            raise PasslensError(
                f'cannot read the input shape {part.strip()!r}; write it as "name:1,3,224,224"'
            )
        if name in shapes:
            raise PasslensError(f"the shape of {name} is given twice")
        shapes[name] = _checked(name, [_size(each) for each in found if each])
    return shapes


def _size(word: re.Match[str]) -> int | SizeRange:
    return (
        int(word[1])
        if word[2] is None
        else SizeRange(int(word[1]), None if word[2] == "-1" else int(word[2]))
    )


def _checked(name: str, given: Sequence[int | SizeRange]) -> OpenShape:
    try:
        sizes = [each if isinstance(each, SizeRange) else operator.index(each) for each in given]
    except TypeError:
        raise PasslensError(f"the shape of {name} must be whole numbers, not {given!r}") from None
    for size in sizes:
        if isinstance(size, int) and size < -1:
            raise PasslensError(f"the shape of {name} has a negative size, {size}; only -1 leaves one open")
        if isinstance(size, SizeRange) and (size.least < 0 or not size.holds(size.least)):
            raise PasslensError(f"the shape of {name} has the range {size}, which holds no size")
    return tuple(SizeRange() if size == -1 else size for size in sizes)


def read_dims(given: str | Iterable[str] | Mapping[str, int] | None) -> dict[str, int]:
    """Reads "batch=2", several of those, or a mapping."""
    if isinstance(given, Mapping):
        pairs = [(name, str(size)) for name, size in given.items()]
    else:
        parts = (
            x for text in ([given] if isinstance(given, str) else given or ()) for x in re.split("[,;]", text)
        )
        pairs = [part.rpartition("=")[::2] for part in parts if part.strip()]
    dims: dict[str, int] = {}
    for name, size in ((name.strip(), size.strip()) for name, size in pairs):
        if not name or not re.fullmatch("[0-9]{1,18}", size):
            raise PasslensError(f"cannot read the size {f'{name}={size}'.lstrip('=')!r}; write it as batch=2")
        if dims.setdefault(name, int(size)) != int(size):
            raise PasslensError(f"the size {name} is given twice")
    return dims


def symbols_of(declared: Mapping[str, Shape | None]) -> dict[str, Dim]:
    """The open sizes that the model has named."""
    sizes = (size for shape in declared.values() for size in shape or ())
    return {repr(size): size for size in sizes if isinstance(size, Sym) and not size.is_anonymous}


def named_sizes(dims: Mapping[str, int], declared: Mapping[str, Shape | None]) -> dict[Dim, int]:
    symbols = symbols_of(declared)
    for name in dims.keys() - symbols.keys():
        hint = did_you_mean(name, symbols) or f"; those of its inputs are {', '.join(symbols) or 'none'}"
        raise PasslensError(f"the model has no size named {name!r}{hint}")
    return {symbols[name]: size for name, size in dims.items()}
