"""The memory planner on its own, for buffers in MiniMalloc's CSV format.

    id,lower,upper,size          id,lower,upper,size,offset
    a,0,3,4               →      a,0,3,4,0
    b,2,9,4                      b,2,9,4,4

A buffer is live from `lower` up to, but not at, `upper`.
"""

import csv
import io
import math
import re
import time
from dataclasses import dataclass
from pathlib import Path

from compiler_core.support.errors import PasslensError
from compiler_core.support.text_files import as_cell, atomic_path, read_text

from .packing import Block, most_live, pack, peak

COLUMNS = ("id", "lower", "upper", "size")
OFFSET = "offset"
SEPARATORS = ",;\t|"
LARGEST = 1 << 48  # so that the sum of all sizes fits the search's integers

Row = tuple[int, list[str]]  # a line's number and its cells


@dataclass(frozen=True)
class Allocation:
    buffers: int
    peak: int
    lower_bound: int  # the most that is live at once


def allocate_csv(path: str | Path, seconds: float, out_path: str | Path) -> Allocation:
    """Searches for at most about `seconds`, and stops sooner once no lower peak is possible."""
    if not 0 <= seconds < math.inf:
        raise PasslensError(f"the time to search must be 0 seconds or more, not {seconds}")
    deadline = time.monotonic() + seconds
    header, rows = _table(Path(path))
    blocks = _blocks(header, rows, path)
    with atomic_path(Path(out_path)) as draft, draft.open("w", newline="", encoding="utf-8") as file:
        offsets = pack(blocks, lambda _: time.monotonic() < deadline)
        kept = [index for index, name in enumerate(header) if name and name.lower() != OFFSET]
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow([*(as_cell(header[index]) for index in kept), OFFSET])
        for (_, cells), offset in zip(rows, offsets, strict=True):
            writer.writerow([*(_written(cells[index]) for index in kept), offset])
    return Allocation(len(blocks), peak(blocks, offsets), most_live(blocks))


def _written(cell: str) -> str:
    return cell if re.fullmatch(r"[+-]?[0-9.,]*", cell) else as_cell(cell)  # a number stays one


def read_blocks(path: str | Path) -> list[Block]:
    return _blocks(*_table(Path(path)), path)


def _table(path: Path) -> tuple[list[str], list[Row]]:
    """The header, which may stand below a title, and the rows after it that are not blank."""
    text = read_text(path)
    for separator in SEPARATORS:
        rows = _rows(text, separator, path)
        for index, (_, cells) in enumerate(rows):
            names = [cell.lower() for cell in cells]
            if set(COLUMNS) <= set(names):
                if twice := [name for name in COLUMNS if names.count(name) > 1]:
                    raise PasslensError(f"{path} has two columns called {twice[0]}")
                if any("\n" in cell for _, row in rows for cell in row):
                    _require_closed_quotes(text, separator, path)
                header = [name if name in COLUMNS else cell for name, cell in zip(names, cells, strict=True)]
                return header, [_fitted(row, header, path) for row in rows[index + 1 :] if row[1] != cells]
    found = f"its first line is {text.strip().splitlines()[0][:60]!r}" if text.strip() else "it is empty"
    raise PasslensError(f"{path} needs a header with the columns {', '.join(COLUMNS)}, but {found}")


def _rows(text: str, separator: str, path: Path) -> list[Row]:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=separator != "\t")
    try:
        rows = [(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
    except csv.Error as error:
        raise PasslensError(f"{path}, line {reader.line_num}: {error}") from error
    return [row for row in rows if any(row[1])]


def _require_closed_quotes(text: str, separator: str, path: Path) -> None:
    """A cell may span lines, but a stray quote would swallow the rows after it in the same way."""
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=True)
    line = 1
    try:
        for _ in reader:
            line = reader.line_num + 1
    except csv.Error as error:
        raise PasslensError(
            f"{path}, line {line}: a cell starts with a quote but does not end in one"
        ) from error


def _fitted(row: Row, header: list[str], path: Path) -> Row:
    line, cells = row
    if any(cells[len(header) :]):
        raise PasslensError(f"{path}, line {line}: there are {len(cells)} cells for {len(header)} columns")
    return line, (cells + [""] * len(header))[: len(header)]


def _blocks(header: list[str], rows: list[Row], path: str | Path) -> list[Block]:
    blocks = [_block(header, row, path) for row in rows]
    is_sum = len(blocks) > 2 and blocks[-1].size == sum(block.size for block in blocks[:-1])
    if is_sum and rows[-1][1][header.index("id")].lower().rstrip(":s") == "total":
        raise PasslensError(f"{path}, line {rows[-1][0]}: this row is a total, not a buffer; remove it")
    return blocks


def _block(header: list[str], row: Row, path: str | Path) -> Block:
    where, cells = f"{path}, line {row[0]}", dict(zip((name.lower() for name in header), row[1], strict=True))
    lower, upper, size = (_integer(cells[name], name, where) for name in COLUMNS[1:])
    if size < 0:
        raise PasslensError(f"{where}: size is {size}, but cannot be negative")
    if upper < lower:
        raise PasslensError(f"{where}: upper ({upper}) comes before lower ({lower})")
    # MiniMalloc's optional column. Ignoring it would give offsets that look right and are not.
    if cells.get("alignment") and _integer(cells["alignment"], "alignment", where) > 1:
        raise PasslensError(
            f"{where}: alignment is not supported; round each size up to it, and drop the column"
        )
    return Block(lower, upper, size)


def _integer(text: str, column: str, where: str) -> int:
    """A spreadsheet may write 4 as 4.0 or 4.00. But 4.000 could be four thousand, and so is refused."""
    match = re.fullmatch(r"([+-]?[0-9]{1,20})([.,]00?)?", text)
    if not match:
        raise PasslensError(f"{where}: {column} must be a whole number in plain digits, not {text[:40]!r}")
    if abs(int(match[1])) >= LARGEST:
        raise PasslensError(f"{where}: {column} is {text}, but must be below {LARGEST}")
    return int(match[1])
