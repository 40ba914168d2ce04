"""A lesson's images. They go into the page as data, as it loads nothing from anywhere else."""

import mimetypes
import re
from base64 import b64encode
from collections.abc import Sequence
from html import escape
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from markdown_it.token import Token

from compiler_core.support.errors import PasslensError

from .front_matter import file_beside

LARGEST = 8 << 20


def render_image(renderer: object, tokens: Sequence[Token], index: int, options: object, env: Any) -> str:
    """A rule for markdown-it. An image on the web becomes a link, and one that cannot be shown says why."""
    source = str(tokens[index].attrs["src"])
    words = escape(re.sub("\ue000\\d+\ue001", "", tokens[index].content))  # a figure has no place in it
    if re.match("https?://", source):
        return f'<a href="{escape(source)}">{words or "image"}</a>'
    try:
        address = (
            source if source.startswith("data:") else _as_data(file_beside(unquote(source), env["folder"]))
        )
    except (PasslensError, OSError, ValueError) as error:
        why = escape(str(getattr(error, "strerror", error)))
        return f'<span class="warning">[{words or "image"}: {why}]</span>'
    return f'<img src="{escape(address)}" alt="{words}">'


def _as_data(path: Path) -> str:
    kind = mimetypes.guess_type(path)[0] or ""
    if not kind.startswith("image/") or not path.is_file() or path.stat().st_size > LARGEST:
        raise PasslensError(f"{path.name} is not an image of at most {LARGEST >> 20} MiB")
    return f"data:{kind};base64,{b64encode(path.read_bytes()).decode()}"
