"""The interpreter that has JAX, TensorFlow and OpenCV. `make test-adapters` makes one without passlens."""

import os
import subprocess
import sys

PYTHON = os.environ.get("FRAMEWORKS_PYTHON", sys.executable)


def run_script(*arguments):
    done = subprocess.run([PYTHON, *map(str, arguments)], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr[-2000:]
    return done.stdout
