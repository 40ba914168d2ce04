"""The script that a worker starts with. It imports adapters/ as a package, as passlens may be absent.

launch.py MODULE ARGS      calls main(*ARGS) in that module of adapters/
"""

import importlib
import importlib.util
import sys
from pathlib import Path

PACKAGE = "passlens_worker"

if __name__ == "__main__":
    folder = Path(__file__).resolve().parent
    sys.path[:] = [each for each in sys.path if Path(each).resolve() != folder]  # lest our files hide others
    spec = importlib.util.spec_from_file_location(PACKAGE, folder.parents[1] / "__init__.py")
    assert spec is not None
    sys.modules[PACKAGE] = importlib.util.module_from_spec(spec)
    importlib.import_module(f"{PACKAGE}.{sys.argv[1]}").main(*sys.argv[2:])
