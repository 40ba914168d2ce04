"""What the command line says about the server, beyond its first compilation."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class ServerOptions:
    lessons: tuple[Path, ...] = ()  # a teacher's own folders
    watch: bool = False  # files are read again when they are saved
