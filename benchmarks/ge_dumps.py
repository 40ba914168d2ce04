"""Times the reading of a GE dump of about 1 MB against protobuf's own parser, in CPU seconds.

    python -m benchmarks.ge_dumps

Only `ge_onnx` has a schema that protobuf knows, so both read that. Ours also builds the graph and
checks its edges. Each time is the least of five runs.
"""

import tempfile
import time
import timeit
from pathlib import Path

from google.protobuf import text_format
from onnx import ModelProto

from compiler_core.adapters.ge.dumps import read_ge_dumps
from tests.helpers.ge_writer import Desc, GeOp, write_stages

OPS = 650


def least(run):
    return min(timeit.repeat(run, timer=time.process_time, number=1, repeat=5))


def main():
    desc = Desc((1, 4, 56, 56, 16), "DT_FLOAT16", "NC1HWC0", Desc((1, 64, 56, 56)))
    ops = [GeOp("op0", "Data", [], [desc])]
    ops += [GeOp(f"op{n}", "Relu", [f"op{n - 1}:0"], [desc]) for n in range(1, OPS)]
    with tempfile.TemporaryDirectory() as folder:
        [path] = write_stages(Path(folder), {"Build": ops}, onnx_form=True).iterdir()
        ours = least(lambda: read_ge_dumps(path))
        theirs = least(lambda: text_format.Parse(path.read_text(), ModelProto()))
        print(f"{path.stat().st_size / 1e6:.2f} MB: passlens {ours:.2f} s, protobuf {theirs:.2f} s")


if __name__ == "__main__":
    main()
