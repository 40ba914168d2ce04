"""Gives Inductor a cache of ours, so that the user's own is left alone."""

from __future__ import annotations

import importlib
import os
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path
from unittest.mock import patch


@cache
def use_own_cache() -> Path:
    """It lasts, as Inductor takes many seconds to probe the C++ compiler and to precompile its headers."""
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111 (it never raises)
    folder = Path(home, "passlens", "torch").absolute()
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        folder = Path(tempfile.mkdtemp(prefix="passlens-torch-"))
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(folder / "inductor")
    os.environ["TRITON_CACHE_DIR"] = str(folder / "triton")
    # Precompiled headers go to the temporary folder as it is at this import, whatever the cache is.
    with patch.object(tempfile, "tempdir", str(folder)), suppress(ImportError):
        importlib.import_module("torch._inductor.codecache")
    return folder
