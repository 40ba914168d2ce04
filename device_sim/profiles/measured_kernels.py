"""Reads a real op_summary.csv, as Ascend's profiler wrote it or as a spreadsheet saved it again."""

import csv
import io
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cached_property, lru_cache
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

from compiler_core.support.errors import PasslensError
from compiler_core.support.text_files import FORMULA_STARTS, read_text
from compiler_core.target import CUBE, HOST, VECTOR

from ..timing import Pipe
from .op_summary import CORES, DURATION, NAME, PIPES, START, STREAM, TASK_TYPE, TYPE

RUN = "Run"  # which inference or training step a row is of
LINK, OTHER = "link", "other"  # the units of communication, and of a task whose type says nothing
_OTHER_NAMES = {
    "name": NAME,
    "type": TYPE,
    "acceleratorcore": TASK_TYPE,
    "starttime": START,
    "duration": DURATION,
    "blocknum": CORES,
    **dict.fromkeys(("inferid", "stepid", "iterationid"), RUN),
}
_MICROSECONDS: dict[str, int | Decimal] = {
    "": 1,
    "us": 1,
    "ns": Decimal("0.001"),
    "ms": 1000,
    "s": 1_000_000,
}
_PIPE_COLUMNS = ("{}_time", "{}_exe_time", "aic_{}_time", "aiv_{}_time")
_SUMS = ("", "total", "sum", "合计", "总计")  # the name is empty where the label is in another column
_BLANK = ("", "n/a")
_DELIMITERS = ",;\t"
_NUMBER = re.compile(r"[0-9]+(?:(?P<mark>[.,])[0-9]+)?(?:[eE][+-]?[0-9]{1,3})?")
_AMBIGUOUS = re.compile(r"[1-9][0-9]{0,2}[.,][0-9]{3}")  # the mark may also separate thousands
_USUAL_MARKS = {",": ".", ";": ","}  # by delimiter; spreadsheets use semicolons where 12,5 is a number


class MeasuredTensor(NamedTuple):
    """Without its shape, as a Reshape runs no kernel."""

    elements: int
    dtype: str
    format: str

    @property
    def stored(self) -> "MeasuredTensor":
        """Formats that only name the axes are all the same bytes, and GE relabels them freely."""
        return self._replace(format="ND") if re.fullmatch("[NCHWD]+", self.format) else self


@dataclass(frozen=True)
class MeasuredKernel:
    """One row of a real profile."""

    name: str
    op: str
    unit: str  # "cube", "vector", "host", "link", "copy" or "other", as far as the row tells
    stream: int
    start_us: float  # from the first kernel's start
    duration_us: float
    cores: int
    input_shapes: str
    output_shapes: str
    pipes_us: Mapping[str, float]
    inputs: tuple[MeasuredTensor, ...] = ()
    outputs: tuple[MeasuredTensor, ...] = ()
    run: int = 0


@dataclass(frozen=True, eq=False)
class MeasuredProfile:
    name: str
    kernels: tuple[MeasuredKernel, ...]

    @cached_property
    def runs(self) -> int:
        return len({kernel.run for kernel in self.kernels})

    @cached_property
    def span_us(self) -> float:
        return max(kernel.start_us + kernel.duration_us for kernel in self.kernels)


def read_op_summary(path: Path | str) -> list[MeasuredKernel]:
    return parse_op_summary(read_text(path), str(path))


def parse_op_summary(text: str, source: str) -> list[MeasuredKernel]:
    """Columns vary with the chip and the version, so only a name and a duration are required."""
    kernels, starts = [], []
    for row in _rows(text, source):
        duration = row.time(DURATION)
        # The profiler writes N/A for a task that it did not time, and people add a row of sums.
        if duration is None or (row.text(NAME).lower() in _SUMS and not row.text(TYPE)):
            continue
        starts.append(row.time(START))
        kernels.append(_measured(row, float(duration)))
    if not kernels:
        raise PasslensError(f"{source} lists no kernel with a duration")
    times = _start_times(kernels, starts)
    timed = [replace(kernel, start_us=start) for kernel, start in zip(kernels, times, strict=True)]
    return sorted(timed, key=lambda kernel: kernel.start_us)


def _start_times(kernels: Sequence[MeasuredKernel], starts: Sequence[Decimal | None]) -> list[float]:
    """The profiler's times have 19 digits. If they are missing, or a spreadsheet has rounded them until
    kernels of one stream start together, the kernels are laid end to end."""
    known = [start for start in starts if start is not None]
    distinct = {(kernel.stream, start) for kernel, start in zip(kernels, starts, strict=True)}
    if len(known) < len(kernels) or len(distinct) <= len(kernels) / 2:
        return [0, *accumulate(kernel.duration_us for kernel in kernels[:-1])]
    first = min(known)
    return [float(start - first) for start in known]


@dataclass(frozen=True)
class _Row:
    cells: Mapping[str, str]  # by `_key`
    units: Mapping[str, str]
    where: str
    decimal_mark: str | None  # None if the file does not show which it uses

    def text(self, column: str) -> str:
        cell = self.cells.get(_key(column), "").strip().strip('"')
        return cell[1:] if cell[:1] == "'" and cell[1:].lstrip(" ").startswith(FORMULA_STARTS) else cell

    def number(self, column: str) -> Decimal | None:
        cell = self.text(column)
        if cell.lower() in _BLANK:
            return None
        match = _NUMBER.fullmatch(cell)
        if not match or not math.isfinite(number := Decimal(cell.replace(",", "."))):
            raise PasslensError(
                f"{self.where}: {column} must be a number of at least 0 with no thousands separators,"
                f" such as 1234.5, not {cell!r}"
            )
        if match["mark"] not in (None, self.decimal_mark):
            raise PasslensError(
                f"{self.where}: {column} is {cell!r}, where {match['mark']!r} may be a decimal mark or"
                " separate thousands. Save the file with commas between cells, and numbers such as 1234.5."
            )
        return number

    def time(self, column: str) -> Decimal | None:
        number = self.number(column)
        unit = self.units.get(_key(column), "")
        if unit not in _MICROSECONDS:
            raise PasslensError(
                f"{self.where}: {column} is in {unit!r}; the units known are ns, us, ms and s"
            )
        return None if number is None else number * _MICROSECONDS[unit]


def _decimal_mark(times: Iterable[str], delimiter: str) -> str | None:
    """The mark of the first time that can be read only one way, or else the delimiter's usual one."""
    for cell in times:
        if (match := _NUMBER.fullmatch(cell)) and match["mark"] and not _AMBIGUOUS.fullmatch(cell):
            return match["mark"]
    return _USUAL_MARKS.get(delimiter)


def _measured(row: _Row, duration: float) -> MeasuredKernel:
    pipes = {}
    for pipe, name in PIPES.items():  # a 910B lists its cube cores and its vector cores apart
        if busy := max(row.time(column.format(name)) or 0 for column in _PIPE_COLUMNS):
            pipes[pipe.value] = float(busy)
    unit = _unit(row.text(TASK_TYPE).upper(), row.text(TYPE), pipes)
    stream, cores = (int(row.number(column) or 0) for column in (STREAM, CORES))
    shapes = row.text("Input Shapes"), row.text("Output Shapes")
    tensors, run = (_tensors(row, "Input"), _tensors(row, "Output")), re.match("[0-9]{1,18}", row.text(RUN))
    name, op = row.text(NAME), row.text(TYPE)
    return MeasuredKernel(
        name, op, unit, stream, 0, duration, cores, *shapes, pipes, *tensors, int(run[0]) if run else 0
    )


def _unit(kind: str, op: str, pipes: Mapping[str, float]) -> str:
    if re.search("HCCL|COMMUNICATION", kind) or op.lower().startswith("hcom"):
        return LINK
    if "CPU" in kind:
        return HOST
    if pipes:
        return CUBE if Pipe.CUBE in pipes else VECTOR
    if re.search("VECTOR|AIV", kind):
        return VECTOR
    if re.search("AI_?C", kind):
        return CUBE
    return "copy" if "DMA" in kind or "MEMCPY" in kind else OTHER


def _tensors(row: _Row, side: str) -> tuple[MeasuredTensor, ...]:
    columns = (row.text(f"{side} {what}").upper().split(";") for what in ("Shapes", "Data Types", "Formats"))
    tensors = []
    for shape, dtype, format in zip(*columns, strict=False):
        sizes, format = re.findall("[0-9]{1,18}", shape)[:64], format.strip().removeprefix("FORMAT_")
        if dtype.strip().lower() not in _BLANK:
            dtype = dtype.strip().removeprefix("DT_").lower()
            tensors.append(
                MeasuredTensor(math.prod(map(int, sizes)), "float32" if dtype == "float" else dtype, format)
            )
    return tuple(tensors)


@lru_cache(maxsize=1024)
def _key(column: str) -> str:
    """A column's name without its case, spaces or unit."""
    key = re.sub(r"\(.*\)|[^a-z0-9]", "", column.lower())
    return _key(_OTHER_NAMES[key]) if key in _OTHER_NAMES else key


def _rows(text: str, source: str) -> Iterator[_Row]:
    lines = text.split("\n")
    skipped, delimiter, header = _find_header(lines, source)
    keys = [_key(cell) for cell in header]
    units = {_key(cell): unit[1].strip() for cell in header if (unit := re.search(r"\((.*)\)", cell.lower()))}
    reader = csv.reader(
        io.StringIO("\n".join(lines[skipped:])), delimiter=delimiter, skipinitialspace=True, strict=True
    )
    try:
        table = [(reader.line_num + skipped, cells) for cells in reader if any(map(str.strip, cells))]
    except csv.Error as error:
        raise PasslensError(f"{source}, line {reader.line_num + skipped}: {error}") from error
    column = keys.index(_key(DURATION))
    timed = {*units, _key(START), _key(DURATION)}
    times = (cell.strip() for _, row in table for key, cell in zip(keys, row, strict=False) if key in timed)
    mark = _decimal_mark(times, delimiter)
    for line, cells in table:
        where = f"{source}, line {line}"
        if [_key(cell) for cell in cells[: column + 1]] == keys[: column + 1]:  # files joined end to end
            continue
        if len(cells) <= column or any(map(str.strip, cells[len(keys) :])):
            raise PasslensError(f"{where}: the header has {len(keys)} cells, and this row {len(cells)}")
        yield _Row(dict(zip(keys, cells, strict=False)), units, where, mark)


def _find_header(lines: Sequence[str], source: str) -> tuple[int, str, list[str]]:
    """How many lines end with the header, the delimiter, and the header's cells."""
    for number, line in enumerate(lines[:50], 1):
        for delimiter in _DELIMITERS:
            cells = next(csv.reader([line[: csv.field_size_limit()]], delimiter=delimiter), [])
            if {_key(NAME), _key(DURATION)} <= set(map(_key, cells)):
                return number, delimiter, cells
    raise PasslensError(f"{source} is not an op_summary.csv: it has no columns {NAME!r} and {DURATION!r}")
