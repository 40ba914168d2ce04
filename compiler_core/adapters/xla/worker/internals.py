"""The private parts of jaxlib that we use, all in this file. They are tested with jax 0.6.2 and 0.10.2."""

from __future__ import annotations

from functools import lru_cache
from importlib import import_module
from typing import Any

import jax

TESTED = "0.6.2 and 0.10.2"


class NotRunnableError(Exception):
    """A dump cannot be run op by op. The verdict does not depend on that."""


def with_64_bits() -> Any:
    """A context in which JAX does not narrow arrays of 64 bits."""
    home = jax if hasattr(jax, "enable_x64") else import_module("jax.experimental")
    return home.enable_x64(True)


@lru_cache(maxsize=4096)
def compile_hlo(text: str) -> Any:
    """A module without layouts or fusions, by way of StableHLO. Call its `execute` with a list of arrays."""
    try:
        _jax = import_module("jaxlib._jax")
        _hlo = _jax if hasattr(_jax, "hlo_module_from_text") else import_module("jaxlib._hlo")
        code = _jax.mlir.hlo_to_stablehlo(_hlo.hlo_module_from_text(text).as_serialized_hlo_module_proto())
        device = jax.devices()[0]
        return device.client.compile_and_load(code, _jax.DeviceList((device,)), _jax.CompileOptions())
    except (ImportError, AttributeError, TypeError) as error:
        raise NotRunnableError(
            f"that is tested with jax {TESTED}, and this is {jax.__version__}: {error}"
        ) from None
