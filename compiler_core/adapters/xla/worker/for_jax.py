"""The jobs of a worker that has JAX. Each names its script, so that a new worker can go on after a crash."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ...workers.child.value_files import RawTensor, write_values
from .hlo_text import Module, Parser, leaves
from .replay import Replay
from .scripts import Script, copied

BFLOAT16 = 16  # its number in ONNX
DISABLE = "xla_disable_hlo_passes"

_script = lru_cache(Script)
_parser = Parser()
_compiled: dict[str, Any] = {}  # the last program, by the folder of its dumps


def run_op_by_op(script: list[str], out: str, seed: int | None = None) -> str:
    """Gives the reason if some of it had to be compiled."""
    results, why_not = _script(*script).run_op_by_op(seed)
    _write(out, _named(results))
    return why_not


def lower(script: list[str]) -> str:
    """Traces the model, so that a mistake of the script's is not taken for XLA's. Gives the engine."""
    _ = _script(*script).lowered
    return f"jax {jax.__version__}, XLA on {jax.default_backend()}"


def compile(script: list[str], disabled: list[str], folder: str, options: dict[str, Any]) -> None:
    jax.config.update("jax_enable_compilation_cache", False)  # a hit would skip the passes
    options = {"xla_dump_to": folder, "xla_dump_hlo_as_text": True, **options}
    if disabled:  # the option takes the place of the user's own flag
        flags = re.findall(rf"--{DISABLE}=(\S*)", os.environ.get("XLA_FLAGS", ""))
        options[DISABLE] = ",".join(filter(None, [*flags[-1:], *disabled]))
    _compiled.clear()
    _compiled[folder] = _script(*script).lowered[0].compile(options)


def run_compiled(script: list[str], folder: str, out: str) -> None:
    _write(out, _named(jax.block_until_ready(_compiled.pop(folder)(*copied(_script(*script).lowered[1])))))


def replay(script: list[str], dump: str, is_wide: bool, out: str) -> None:
    own = _script(*script)
    names = [name for name, _ in _named(own.lowered[0].out_info)]
    _write(out, zip(names, Replay(_module(dump), is_wide).run(_arguments(own)), strict=True))


def record(script: list[str], dump: str, places: dict[str, str], fuses: bool, out: str) -> None:
    """For each key of `places`, a list of the instruction's runs, each with a list of its arrays."""
    run = Replay(_module(dump), fuses=fuses, watched=places.values())
    run.run(_arguments(_script(*script)))
    found = ((key, run.recorded[place]) for key, place in places.items() if place in run.recorded)
    _write(out, ((key, [leaves(each) for each in runs]) for key, runs in found))


def _module(dump: str) -> Module:
    return _parser.module(Path(dump).read_text("utf-8"))


def _arguments(script: Script) -> list[Any]:
    return [_without_keys(jnp.asarray(each)) for each in jax.tree.leaves(script.lowered[1])]


def _named(results: Any) -> list[tuple[str, Any]]:
    return [
        ("output" + jax.tree_util.keystr(path), x) for path, x in jax.tree_util.tree_leaves_with_path(results)
    ]


def _without_keys(array: Any) -> Any:
    return jax.random.key_data(array) if jnp.issubdtype(array.dtype, jax.dtypes.prng_key) else array


def _write(out: str, values: Iterable[tuple[str, Any]]) -> None:
    write_values(Path(out), ((name, _stored(value)) for name, value in values))


def _stored(value: Any) -> Any:
    """Types narrower than bfloat16 go as float32, which holds them exactly."""
    if isinstance(value, list):
        return [_stored(each) for each in value]
    array = np.asarray(_without_keys(value if isinstance(value, jax.Array) else jnp.asarray(value)))
    if array.dtype == jnp.bfloat16:
        return RawTensor(BFLOAT16, list(array.shape), array.tobytes())
    if array.dtype == jax.dtypes.float0:  # the gradient of an integer
        return np.zeros(array.shape, bool)
    return array if array.dtype.type.__module__ == "numpy" else array.astype(np.float32)
