"""What the command line says about the server, beyond its first compilation."""

from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path


class Browser(Enum):
    """When to open it."""

    NEVER = auto()
    AT_ONCE = auto()  # it loads the page while the model is read
    WHEN_OPEN = auto()  # the source may well be a typo, which deserves no tab


@dataclass(frozen=True)
class ServerOptions:
    lessons: tuple[Path, ...] = ()  # a teacher's own folders
    watch: bool = False  # files are read again when they are saved
