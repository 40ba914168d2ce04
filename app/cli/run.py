"""`passlens run`."""

from __future__ import annotations

import sys
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.exceptions import Exit

from .options import Keywords, compiling_command, json_option, source_argument, written
from .outputs import compile_for
from .status import FINDING
from .streams import add_to_json

if TYPE_CHECKING:
    from compiler_core.ir import Array

    from ..driver.compilation import Compilation
    from ..driver.running import StepRun

MOST_FAULTS = 20


@compiling_command()
@source_argument
@written("--output", "-o", metavar="FILE.npz", help="Write the outputs.")
@click.option("--after", metavar="STEP", help="The step to run; by default the last.")
@click.option("--arena", is_flag=True, help="Run in one block of memory, as planned.")
@click.option(
    "--no-assertions", is_flag=True, help="Run in the arena, go on past faults, and show what they corrupt."
)
@json_option
def run(
    options: Keywords,
    source: str,
    output: Path | None,
    after: str | None,
    arena: bool,
    no_assertions: bool,
    as_json: bool,
) -> None:
    """Run the graph after a step, and show or write its outputs."""
    from ..driver.running import run_program, run_step
    from ..loading.inputs import flatten, write_outputs
    from . import printing

    compilation = compile_for([output], source, options)
    printing.print_warnings(compilation)
    if no_assertions:
        done, findings = _past_faults(compilation, after)
    else:
        done = (run_program if arena else run_step)(compilation, compilation.input_values(), after)
        findings = done.findings(compilation)
    outputs = done.results.outputs
    path = output if outputs or not findings else None  # wrong outputs too are what was asked for
    if path:
        write_outputs(path, outputs)
    result = _result(compilation, done) | {
        "outputs": [_described(*each) for each in flatten(outputs).items()],
        "path": path and str(path),
        "findings": findings,
    }
    if as_json:
        add_to_json(result)
    else:
        _print(result, compilation)
    if findings:
        print(*findings, sep="\n", file=sys.stderr)
        raise Exit(FINDING)


def _past_faults(compilation: Compilation, after: str | None) -> tuple[StepRun, list[str]]:
    from compiler_core.execute.reference import Results

    from ..analysis.corruption import measure

    corruption = measure(compilation, after=after)
    done = replace(corruption.plan, results=Results(corruption.outputs, {}))
    if not corruption.faults:
        return done, done.findings(compilation)
    ignored = [f"ignored  {fault}" for fault in corruption.faults[:MOST_FAULTS]]
    if (more := len(corruption.faults) - MOST_FAULTS) > 0:
        ignored.append(f"ignored  {more:,} more")
    return done, [*ignored, f"result   {corruption.summary}"]


def _result(compilation: Compilation, done: StepRun) -> dict[str, Any]:
    from compiler_core.execute.metrics import json_number

    descs = (desc for node in done.step.graph.walk() if node.is_operator for desc in (node.outputs or ())[:1])
    return {
        "step": done.step.name,
        "precision": compilation.context.options.precision,
        "dtypes": dict(Counter(str(desc.dtype) for desc in descs if desc).most_common()),
        "restored": done.restored,
        "distance": json_number(done.deviation.distance) if done.deviation else None,
        "notes": [done.note] if done.note else [],
        "random_inputs": compilation.inputs.given is None and bool(done.reference.inputs),
    }


def _described(name: str, array: Array) -> dict[str, Any]:
    from compiler_core.execute.distances import count_non_finite
    from compiler_core.execute.metrics import json_number
    from compiler_core.ir import DType

    is_real = array.size and array.dtype.kind not in "OUSc"
    low, high = (float(array.min()), float(array.max())) if is_real else (None, None)
    dtype = str(DType.from_numpy(array.dtype))
    described = {"name": name, "dtype": dtype, "shape": list(array.shape)}
    return described | {
        "min": json_number(low),
        "max": json_number(high),
        "non_finite": count_non_finite(array),
    }


def _print(result: dict[str, Any], compilation: Compilation) -> None:
    from compiler_core.ir.dims import format_shape

    from .printing import SHOWN, print_table, some

    dtypes = ", ".join(f"{count:,} {dtype}" for dtype, count in result["dtypes"].items())
    print(f"precision  {result['precision']}; after {result['step']} the nodes give {dtypes or 'nothing'}")
    if result["restored"]:
        print(f"           returned to float32 for these inputs: {some(result['restored'])}")
    if result["distance"] is not None:
        print(f"distance   {result['distance']:.2g} from the source's outputs")
    for note in result["notes"]:
        print(f"note       {note}")
    random = f"random, from seed {compilation.settings.seed}; give your own with --inputs"
    print(f"inputs     {random if result['random_inputs'] else 'as given'}\n")
    rows = [
        [
            each["name"],
            f"{each['dtype']} {format_shape(tuple(each['shape']))}",
            *("" if each[key] is None else f"{each[key]:.6g}" for key in ("min", "max")),
            f"{each['non_finite']:,} NaN or infinite" if each["non_finite"] else "",
        ]
        for each in result["outputs"]
    ]
    print_table(("output", "descriptor", ">min", ">max", ""), rows[:SHOWN])
    if len(rows) > SHOWN:
        print(f"and {len(rows) - SHOWN:,} more")
    if result["path"]:
        print(f"Wrote {result['path']}.")
