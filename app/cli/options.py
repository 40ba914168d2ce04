"""The arguments and options that several commands have in common."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from .atc_words import ATC
from .outputs import file_to_write


def _option(flag: str, metavar: str | None, text: str) -> Any:
    return typer.Option(flag, metavar=metavar, help=text, show_default=False)


def written(*flags: str, metavar: str, help: str) -> Any:
    """An option that names a file to write."""
    return typer.Option(*flags, metavar=metavar, help=help, parser=file_to_write)


Keywords = dict[str, Any]  # of `compile`
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object in place of the text.")]
Tensors = Annotated[
    list[str] | None,
    _option("--tensors", "[NAME=]PATH", "Inner tensors that another runtime has recorded. Repeatable."),
]
Output = Annotated[Path, written("--output", "-o", metavar="FILE", help="The file to write.")]
Source = Annotated[
    str, typer.Argument(metavar="SOURCE", help="An .onnx, .onnxtxt or .py file, or a sample's name.")
]
Sources = Annotated[
    list[str],
    typer.Argument(metavar="SOURCE...", help="A model or a sample; or another compiler's files or folder."),
]


def _shared(
    *,
    device: Annotated[
        str | None, _option("--device", "NAME|FILE.toml", "Default: ascend310p3; see `list devices`.")
    ] = None,
    precision: Annotated[
        str | None,
        _option("--precision", "MODE", "auto (default), origin (fp32), fp16, bf16, mixed, int8 or score."),
    ] = None,
    input_shape: Annotated[
        list[str] | None, _option("--input-shape", "SHAPES", 'Binds symbolic sizes: "a:1,3,224,224;b:1,10".')
    ] = None,
    dim: Annotated[
        list[str] | None, _option("--dim", "NAME=N", "Binds a symbolic size by its name. Repeatable.")
    ] = None,
    prefill: Annotated[
        int | None, _option("--prefill", "N", "For a decoder with a KV cache: N tokens and an empty cache.")
    ] = None,
    decode: Annotated[
        int | None, _option("--decode", "N", "For a decoder with a KV cache: one token after N cached.")
    ] = None,
    inputs: Annotated[
        list[str] | None,
        _option("--inputs", "[NAME=]PATH", "Input values, which bind sizes too. Repeatable."),
    ] = None,
    seed: Annotated[int | None, _option("--seed", "N", "For random inputs, if none are given.")] = None,
    outputs: Annotated[
        list[str] | None, _option("--outputs", "A,B", "Cuts the graph at these tensors.")
    ] = None,
    disable: Annotated[
        list[str] | None, _option("--disable", "NAME", "Switches off a pass or a rule. Repeatable.")
    ] = None,
    plugin: Annotated[
        list[str] | None, _option("--plugin", "FILE.py", "Adds ops, kernels, rules or passes. Repeatable.")
    ] = None,
    fusion_switch_file: Annotated[
        str | None, _option("--fusion-switch-file", "FILE", "ATC's file of fusions to switch on and off.")
    ] = None,
    keep_dtype: Annotated[
        str | None, _option("--keep-dtype", "FILE", "ATC's file of nodes and op types that keep their dtype.")
    ] = None,
    modify_mixlist: Annotated[
        str | None, _option("--modify-mixlist", "FILE", "ATC's file of changes to the lists of `mixed`.")
    ] = None,
    placement: Annotated[
        str | None, _option("--placement", "all|cost", "Delegate all that is supported, or only what pays.")
    ] = None,
    layout: Annotated[
        str | None, _option("--layout", "optimal|greedy|nd", "How formats are chosen. Default: optimal.")
    ] = None,
    memory_reuse: Annotated[
        bool | None, _option("--memory-reuse/--no-memory-reuse", None, "Let tensors share memory (default).")
    ] = None,
    streams: Annotated[int | None, _option("--streams", "N", "Use at most this many streams.")] = None,
    aipp: Annotated[
        bool | None, _option("--aipp/--no-aipp", None, "Images arrive through the chip's preprocessor.")
    ] = None,
    overlap: Annotated[
        bool | None, _option("--overlap/--no-overlap", None, "Communicate while computing (default).")
    ] = None,
    scheduler: Annotated[
        str | None, _option("--scheduler", "list|gradient", "How tasks are ordered. Default: list.")
    ] = None,
    calibration: Annotated[
        list[str] | None,
        _option("--calibration", "[NAME=]PATH", "Inputs on which to choose a precision. Repeatable."),
    ] = None,
    ranges: Annotated[
        str | None, _option("--ranges", "mse|percentile|minmax", "Where int8 clips. Default: mse.")
    ] = None,
    score_weights: Annotated[
        str | None,
        _option("--score-weights", "WEIGHTS", 'For the precision score: "speed:0.4,accuracy:0.3".'),
    ] = None,
    error_budget: Annotated[
        float | None,
        _option("--error-budget", "E", "How far auto, int8, score and tune may move the outputs."),
    ] = None,
    search_seconds: Annotated[
        float | None, _option("--search-seconds", "S", "The time limit of each pass that searches.")
    ] = None,
    weights: Annotated[
        str | None, _option("--weights", "FILE", "An .npz or .safetensors file with a built graph's weights.")
    ] = None,
    config: Annotated[
        str | None, _option("--config", "FILE.json", "Options, as `tune` writes them. Those given here win.")
    ] = None,
    with_: Annotated[
        str | None,
        _option(
            "--with",
            "TOOL",
            "Steps through onnxruntime, onnxscript, onnxslim, onnxoptimizer, inductor or xla.",
        ),
    ] = None,
    python: Annotated[
        str | None, _option("--python", "PATH", "The interpreter that has that tool, or torch.")
    ] = None,
    provider: Annotated[
        str | None, _option("--provider", "NAME", "ONNX Runtime's execution provider. Default: the CPU's.")
    ] = None,
    backward: Annotated[
        bool | None, _option("--backward", None, "With inductor: the backward pass and the gradients too.")
    ] = None,
    graph: Annotated[
        str | None, _option("--graph", "NAME", "Which dumped graph, or TensorFlow signature, to open.")
    ] = None,
    atc: Annotated[
        list[str] | None,
        _option(ATC, "NAME=VALUE", "An option of atc. It may also be pasted, as --soc_version=…."),
    ] = None,
) -> None:
    """Only its signature is used."""


def one_or_list(given: list[str] | None) -> str | list[str] | None:
    """A repeatable option, as its keyword would be written."""
    return given[0] if given and len(given) == 1 else given or None


def compiles(command: Callable[..., None]) -> Callable[..., None]:
    """Gives a command the shared options, which it receives as `options`: the keywords of `compile`."""
    shared = inspect.signature(_shared).parameters
    own = [each for each in inspect.signature(command).parameters.values() if each.name != "options"]

    @functools.wraps(command)
    def run(**given: Any) -> None:
        options = {name: given.pop(name) for name in shared}
        options["input_shape"] = ";".join(options["input_shape"] or ()) or None
        options["outputs"] = ",".join(options["outputs"] or ()) or None
        for name in ("inputs", "calibration"):
            options[name] = one_or_list(options[name])
        options["atc"] = {name: value for name, _, value in (x.partition("=") for x in options["atc"] or ())}
        command(options, **given)

    parameters = [*own, *shared.values()]
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {each.name: each.annotation for each in parameters}
    return run
