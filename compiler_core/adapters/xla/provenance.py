"""Where an instruction comes from, by its metadata: its place in the model, and the user's line."""

import re
from functools import lru_cache

from .worker.hlo_text import Instruction, Module, settings, unquoted

LIBRARY = re.compile(r"-packages/|/adapters/\w+/(worker|child)/")
MOST_FRAMES = 200
_PART = re.compile(r"(?:[^/\[(]|\[[^\]]*\]?|\([^)]*\)?)+")  # a slash in brackets separates nothing


@lru_cache(maxsize=4096)
def path_of(op_name: str) -> tuple[str, ...]:
    """`jit(model)/block/jit(relu)/max` is block, relu, max. Merged instructions list several, with `;`."""
    parts = _PART.findall(op_name.partition(";")[0])
    if len(parts) > 1 and re.match(r"p?jit\(", parts[0]):  # the function that is compiled
        parts = parts[2:] if parts[1] == "jit(main)" else parts[1:]
    return tuple(re.sub(r"^p?jit\((.*)\)$", r"\1", part) for part in parts)


class SourceLines:
    """Older dumps give each instruction its file and line. Newer ones point into tables of stack frames."""

    def __init__(self, module: Module) -> None:
        self._files, self._places, self._frames = (
            module.tables.get(name, {}) for name in ("FileNames", "FileLocations", "StackFrames")
        )
        # Some versions print each parent's number too high by one, so the first frame is its own parent.
        self._excess = int(settings(self._frames.get("1", "")).get("parent_frame_id") == "1")
        self._known: dict[str, str] = {}

    def of(self, instruction: Instruction) -> str:
        metadata = instruction.metadata
        if frame := metadata.get("stack_frame_id"):
            if frame not in self._known:
                self._known[frame] = self._of_frame(frame)
            if self._known[frame]:
                return self._known[frame]
        return _shown(metadata.get("source_file", ""), metadata.get("source_line", ""))

    def _of_frame(self, frame: str) -> str:
        """The innermost line that is not a library's, such as Flax's."""
        stack: list[tuple[str, str]] = []
        while frame in self._frames and len(stack) < MOST_FRAMES:
            row = settings(self._frames[frame])
            place = settings(self._places.get(row.get("file_location_id", ""), ""))
            file = unquoted(self._files.get(place.get("file_name_id", ""), "")).replace("\\", "/")
            stack.append((file, place.get("line", "")))
            parent = row.get("parent_frame_id", "")[:9]
            frame = str(int(parent) - self._excess) if parent.isascii() and parent.isdigit() else ""
        own = [each for each in stack if not LIBRARY.search(each[0])] or stack
        return _shown(*own[0]) if own else ""


def _shown(file: str, line: str) -> str:
    return re.split(r"[/\\]", file)[-1] + f":{line}" if file and line else ""
