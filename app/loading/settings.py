"""Every option of a compilation, as the user gave it, and how it becomes the compiler's `Options`."""

import os
import reprlib
from collections.abc import Iterable, Iterator, Mapping, Sequence, Sized
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

import numpy as np

from compiler_core.backend.precision.overrides import read_keep_dtype, read_mixlist
from compiler_core.metadef import Code, Diagnostic, Severity
from compiler_core.options import KeepDtype, MixList, Options, precision_mode
from compiler_core.passes.base import Pass
from compiler_core.passes.sequence import PASSES
from compiler_core.strategies.precision_score.weights import ScoreWeights, read_score_weights
from compiler_core.support.errors import PasslensError
from compiler_core.support.text_files import did_you_mean

from .atc import INEXACT_PRECISIONS, KEYWORDS, from_atc
from .config_file import NEED_A_PATH, is_built_in, read_config
from .input_shapes import Shapes as Shapes
from .input_shapes import fixed_only, read_shapes
from .input_shapes import parse_input_shape as parse_input_shape
from .inputs import InputsLike
from .tensor_io.paths import arguments_in, files_of

PathLike = str | os.PathLike[str]

_CHOICES = ("precision", "placement", "layout", "scheduler", "ranges")
VALUES = ("inputs", "expected", "tensors", "calibration")  # their paths may be written NAME=PATH
SIZES = ("input_shape", "dim", "prefill", "decode")  # each way to bind sizes, but for `inputs`
_LISTS = ("outputs", "disable", "plugin", "dim")
_PATH = (str, os.PathLike)
# What a keyword takes, in words and as a type, where nothing that reads it later would say so.
_TYPES: dict[str, tuple[str, Any]] = {
    **dict.fromkeys(_CHOICES, ("a name", str)),
    **dict.fromkeys(("config", "fusion_switch_file", "modify_mixlist"), ("a file's path", _PATH)),
    **dict.fromkeys(("aipp", "memory_reuse", "overlap", "backward"), ("True or False", int)),
    **dict.fromkeys(("outputs", "disable"), ("names", str)),
    "python": ("an interpreter's path", _PATH),
    **dict.fromkeys(("provider", "graph"), ("a name", str)),
    "device": ("a name or a file's path", _PATH),
    "input_shape": ('sizes by name, as in {"x": (1, 3, 224, 224)}', str | Mapping),
    "dim": ('sizes by name, as in {"batch": 2}', str | Mapping),
    "keep_dtype": ("a file's path", (*_PATH, KeepDtype)),
    "plugin": ("paths of files", _PATH),
}


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The keywords of `passlens.compile`. Each is the command-line option of the same name."""

    device: PathLike = "ascend310p3"
    precision: str = Options.precision
    input_shape: str | Mapping[str, Sequence[int]] | None = None
    dim: str | Iterable[str] | Mapping[str, int] | None = None
    prefill: int | None = None
    decode: int | None = None
    inputs: InputsLike | None = None
    expected: InputsLike | None = None  # the outputs for `inputs`, with which triage compares
    tensors: InputsLike | None = None  # inner tensors that another runtime has recorded for `inputs`
    seed: int = 0
    outputs: str | Iterable[str] | None = None
    disable: str | Iterable[str] | None = None
    plugin: PathLike | Iterable[PathLike] | None = None
    fusion_switch_file: PathLike | None = None
    keep_dtype: PathLike | KeepDtype | None = None
    modify_mixlist: PathLike | None = None
    placement: str = "all"
    layout: str = "optimal"
    memory_reuse: bool = True
    streams: int | None = None
    aipp: bool = False
    overlap: bool = True
    scheduler: str = "list"
    calibration: InputsLike | None = None
    ranges: str = "mse"
    score_weights: str | Mapping[str, float] | None = None
    error_budget: float | None = None
    search_seconds: float | None = None
    weights: PathLike | Mapping[str, Any] | None = None
    with_: str | None = None  # `--with`, which is a word of Python's own
    python: PathLike | None = None  # it is run, so only the command line and Python may set it
    provider: str | None = None
    backward: bool = False
    graph: str | None = None  # which of several in a folder of dumps
    unhonoured: tuple[tuple[str, str], ...] = ()  # what to say of atc's options, each with a hint

    @staticmethod
    def of(keywords: Mapping[str, Any], base: "Settings | None" = None) -> "Settings":
        """`base` has those that are not given, such as the ones that a script shows its graph with."""
        keywords = {"with_" if name == "with" else name: value for name, value in keywords.items()}
        keywords = from_atc(keywords)
        names = ["config", *KEYWORDS, *(each.name for each in fields(Settings))]
        for name in keywords.keys() - names:
            raise TypeError(f"there is no option {name!r}{did_you_mean(name, names)}")
        given = {name: value for name, value in keywords.items() if value is not None}
        given |= {name: list(x) for name, x in given.items() if isinstance(x, Iterator)}  # it is read again
        given |= {name: x.item() for name, x in given.items() if isinstance(x, np.generic)}
        # A bare array has no truth value, and whoever reads the settings may ask for one.
        given |= {name: [given[name]] for name in VALUES if hasattr(given.get(name), "__array__")}
        for name, value in given.items():
            _check_type(name, value)
        if (config := given.pop("config", None)) is not None:  # what is given beside the file wins
            given = read_config(config, has_sizes=bool(given.keys() & {"inputs", *SIZES})) | given
        given |= {name: given[name].lower() for name in _CHOICES if given.get(name)}
        return replace(base or Settings(), **given)

    @property
    def shapes(self) -> Shapes:
        """Those that leave no size open."""
        return fixed_only(read_shapes(self.input_shape))

    @property
    def disabled(self) -> frozenset[str]:
        return frozenset(_names(self.disable))

    @property
    def output_names(self) -> list[str]:
        return _names(self.outputs) if isinstance(self.outputs, str) else list(self.outputs or ())

    @property
    def plugins(self) -> list[Path]:
        paths = [self.plugin] if isinstance(self.plugin, str | os.PathLike) else self.plugin or ()
        return list(dict.fromkeys(map(Path, paths)))

    @property
    def files(self) -> list[Path]:
        """Every file and folder that they name."""
        given = {each.name: getattr(self, each.name) for each in fields(self)}
        values = [given.pop(name) for name in VALUES]
        named = [Path(each) for name, each in given.items() if is_path(name, each)]
        named += [*(each.path for each in arguments_in(values)), *files_of(values)]
        return list(dict.fromkeys([*self.plugins, *named]))

    @property
    def score(self) -> ScoreWeights:
        return read_score_weights(self.score_weights)

    @property
    def warnings(self) -> list[Diagnostic]:
        """Of atc's options that are not honoured, or not exactly."""
        found = list(self.unhonoured)
        if why := INEXACT_PRECISIONS.get(str(self.precision).lower()):
            found.append((f"{self.precision} is not honoured exactly: {why}", ""))
        return [Diagnostic(Code.NO_EFFECT, what, hint=x, severity=Severity.WARNING) for what, x in found]

    def passes(self) -> tuple[Pass, ...]:
        """The built-in passes, with the chosen strategies in their places."""
        passes, weights = {each.name: each for each in PASSES}, self.score
        if precision_mode(self.precision) == "score":
            from compiler_core.strategies.precision_score.assign import AssignPrecisionByScore

            passes[AssignPrecisionByScore.name] = AssignPrecisionByScore(weights=weights)
        if str(self.scheduler).lower() == "gradient":
            from compiler_core.strategies.gradient_scheduler.schedule import ScheduleByDescent

            passes[ScheduleByDescent.name] = ScheduleByDescent()
        return tuple(passes.values())

    def options(self, shapes: Shapes, disable: frozenset[str]) -> Options:
        if not isinstance(self.seed, int) or self.seed < 0:
            raise PasslensError(f"the seed must be a whole number of at least 0, not {self.seed!r}")
        keep = self.keep_dtype or KeepDtype()
        return Options(
            input_shape=shapes,
            disable=disable,
            precision=self.precision,
            keep_dtype=keep if isinstance(keep, KeepDtype) else read_keep_dtype(Path(keep)),
            modify_mixlist=read_mixlist(Path(self.modify_mixlist)) if self.modify_mixlist else MixList(),
            placement=self.placement,
            layout=self.layout,
            memory_reuse=self.memory_reuse,
            streams=self.streams,
            aipp=self.aipp,
            overlap=self.overlap,
            scheduler=self.scheduler,
            ranges=self.ranges,
            error_budget=self.error_budget,
            search_seconds=self.search_seconds,
            seed=self.seed,
        )


def _check_type(name: str, value: object) -> None:
    if name not in _TYPES or value is False or (isinstance(value, Sized) and not len(value)):
        return
    expected, kind = _TYPES[name]
    parts = value if name in _LISTS and isinstance(value, Iterable) else [value]
    if not all(isinstance(each, kind) for each in parts):
        raise PasslensError(f"{name} takes {expected}, not {reprlib.repr(value)}")


def is_path(name: str, value: object) -> bool:
    """Whether this value of a setting names a file or a folder."""
    if not isinstance(value, str | os.PathLike) or not value:
        return False
    if name == "device":
        return Path(value).suffix.lower() == ".toml" or (not is_built_in(value) and Path(value).is_file())
    return name in (*NEED_A_PATH, *VALUES, "keep_dtype")


def _names(given: str | Iterable[str] | None) -> list[str]:
    texts = [given] if isinstance(given, str) else given or ()
    return [name.strip() for text in texts for name in text.split(",") if name.strip()]
