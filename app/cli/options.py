"""The arguments and options that several commands have in common."""

import functools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import click
from click import Option

from ..loading.atc_words import ATC
from .outputs import file_to_write

Keywords = dict[str, Any]  # of `compile`
Function = Callable[..., None]
PATH = click.Path(readable=False, path_type=Path)  # whoever reads it says what is wrong with it

json_option = click.option(
    "--json", "as_json", is_flag=True, help="Print one JSON object in place of the text."
)
tensors_option = click.option(
    "--tensors",
    multiple=True,
    metavar="[NAME=]PATH",
    help="Inner tensors that another runtime has recorded. Repeatable.",
)
source_argument = click.argument("source", help="An .onnx, .onnxtxt or .py file, or a sample's name.")
sources_argument = click.argument(
    "sources",
    nargs=-1,
    required=True,
    metavar="SOURCE...",
    help="A model or a sample; or another compiler's files or folder.",
)


def written(*flags: str, metavar: str, help: str, required: bool = False) -> Callable[[Function], Function]:
    """An option that names a file to write."""
    return click.option(*flags, metavar=metavar, help=help, type=file_to_write, required=required)


def _value(flag: str, metavar: str, text: str, kind: type = str) -> Option:
    return Option([flag], metavar=metavar, help=text, type=kind)


def _values(flag: str, metavar: str, text: str) -> Option:
    return Option([flag], metavar=metavar, help=text, multiple=True)


def _switch(flags: str, text: str) -> Option:
    """None unless it is given, so that a configuration file can set it."""
    return Option([flags], help=text, is_flag=True, default=None)


SHARED = (
    _value("--device", "NAME|FILE.toml", "Default: ascend310p3; see `list devices`."),
    _value("--precision", "MODE", "auto (default), origin (fp32), fp16, bf16, mixed, int8 or score."),
    _values("--input-shape", "SHAPES", 'Binds symbolic sizes: "a:1,3,224,224;b:1,10".'),
    _values("--dim", "NAME=N", "Binds a symbolic size by its name. Repeatable."),
    _value("--prefill", "N", "For a decoder with a KV cache: N tokens and an empty cache.", int),
    _value("--decode", "N", "For a decoder with a KV cache: one token after N cached.", int),
    _values("--inputs", "[NAME=]PATH", "Input values, which bind sizes too. Repeatable."),
    _value("--seed", "N", "For random inputs, if none are given.", int),
    _values("--outputs", "A,B", "Cuts the graph at these tensors."),
    _values("--disable", "NAME", "Switches off a pass or a rule. Repeatable."),
    _values("--plugin", "FILE.py", "Adds ops, kernels, rules or passes. Repeatable."),
    _value("--fusion-switch-file", "FILE", "ATC's file of fusions to switch on and off."),
    _value("--keep-dtype", "FILE", "ATC's file of nodes and op types that keep their dtype."),
    _value("--modify-mixlist", "FILE", "ATC's file of changes to the lists of `mixed`."),
    _value("--placement", "all|cost", "Delegate all that is supported, or only what pays."),
    _value("--layout", "optimal|greedy|nd", "How formats are chosen. Default: optimal."),
    _switch("--memory-reuse/--no-memory-reuse", "Let tensors share memory (default)."),
    _value("--streams", "N", "Use at most this many streams.", int),
    _switch("--aipp/--no-aipp", "Images arrive through the chip's preprocessor."),
    _switch("--overlap/--no-overlap", "Communicate while computing (default)."),
    _value("--scheduler", "list|gradient", "How tasks are ordered. Default: list."),
    _values("--calibration", "[NAME=]PATH", "Inputs on which to choose a precision. Repeatable."),
    _value("--ranges", "mse|percentile|minmax", "Where int8 clips. Default: mse."),
    _value("--score-weights", "WEIGHTS", 'For the precision score: "speed:0.4,accuracy:0.3".'),
    _value("--error-budget", "E", "How far auto, int8, score and tune may move the outputs.", float),
    _value("--search-seconds", "S", "The time limit of each pass that searches.", float),
    _value("--weights", "FILE", "An .npz or .safetensors file with a built graph's weights."),
    _value("--config", "FILE.json", "Options, as `tune` writes them. Those given here win."),
    _value(
        "--with", "TOOL", "Steps through onnxruntime, onnxscript, onnxslim, onnxoptimizer, inductor or xla."
    ),
    _value("--python", "PATH", "The interpreter that has that tool, or torch."),
    _value("--provider", "NAME", "ONNX Runtime's execution provider. Default: the CPU's."),
    _switch("--backward", "With inductor: the backward pass and the gradients too."),
    _value("--graph", "NAME", "Which dumped graph, or TensorFlow signature, to open."),
    _values(ATC, "NAME=VALUE", "An option of atc. It may also be pasted, as --soc_version=…."),
)


def one_or_list(given: Sequence[str]) -> str | list[str] | None:
    """A repeatable option, as its keyword would be written."""
    return given[0] if len(given) == 1 else list(given) or None


def compiling_command(name: str | None = None) -> Callable[[Function], click.Command]:
    """A command with the shared options too. Its function takes them first, as `compile`'s keywords."""

    def decorate(function: Function) -> click.Command:
        @functools.wraps(function)
        def run(**given: Any) -> None:
            function(_keywords({each.name: given.pop(each.name) for each in SHARED}), **given)

        command = click.command(name)(run)
        command.params.extend(SHARED)
        return command

    return decorate


def _keywords(given: Keywords) -> Keywords:
    options = {name: list(x) or None if isinstance(x, tuple) else x for name, x in given.items()}
    options["with_"] = options.pop("with")
    return options | {
        "input_shape": ";".join(given["input_shape"]) or None,
        "outputs": ",".join(given["outputs"]) or None,
        "inputs": one_or_list(given["inputs"]),
        "calibration": one_or_list(given["calibration"]),
        "atc": {name: value for name, _, value in (each.partition("=") for each in given["atc"])},
    }
