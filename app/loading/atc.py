"""What the options of Huawei's `atc` mean here. Each is honoured, or else named with the reason."""

import re
from collections.abc import Callable, Mapping
from math import prod
from typing import Any

from compiler_core.options import PRECISION_ALIASES, PRECISIONS
from compiler_core.support.errors import PasslensError

from .atc_words import FILES

KEYWORDS = ("soc_version", "precision_mode", "precision_mode_v2", "out_nodes")  # `compile` takes these too
GEARS = ("dynamic_batch_size", "dynamic_image_size", "dynamic_dims")

# The first pattern that fits wins. The third column is the chip that the device was measured on.
_CHIPS = (
    (r"310", "ascend310", "310"),
    (r"310b[34]", "ascend310b4", "310b4"),
    (r"310b[0-9]?", "ascend310b1", "310b1"),
    (r"310p[0-9]?|710|610\w*", "ascend310p3", "310p3"),
    (r"9[0-9]{2}[\w-]*", "ascend910b", "910b3"),
)
_ROUNDS_TO_HALF = "cube ops give float16 here, where the chip would give float32"
_NO_HIF8 = "passlens has no hifloat8, and uses float16 in its place"
INEXACT_PRECISIONS = {
    "force_fp32": _ROUNDS_TO_HALF,
    "cube_fp16in_fp32out": _ROUNDS_TO_HALF,
    "allow_fp32_to_bf16": "an op without a float32 kernel runs on the host here, and not in bfloat16",
    "mixed_hif8": _NO_HIF8,
    "cube_hif8": _NO_HIF8,
}
# Values that ask for what passlens does anyway.
_AS_ALWAYS = {"framework": ("5",), "mode": ("0",), "input_format": ("nchw", "nd", "ncdhw")}


def from_atc(keywords: Mapping[str, Any]) -> dict[str, Any]:
    """The same keywords, with atc's turned into ours. Those under `atc` may be any of its options."""
    given = dict(keywords.get("atc") or {})
    given |= {name: keywords[name] for name in KEYWORDS if keywords.get(name) is not None}
    translator = _Translator({name: x for name, x in keywords.items() if name not in ("atc", *KEYWORDS)})
    for name, value in sorted(given.items(), key=lambda each: each[0] in GEARS):  # those need the shapes
        if not isinstance(value, str | int):
            raise PasslensError(f"{name} takes text, as on atc's command line, not {value!r}")
        translator.add(name, str(value).strip().strip("\"'"))
    return translator.keywords | ({"unhonoured": translator.unhonoured()} if given else {})


class _Translator:
    def __init__(self, keywords: dict[str, Any]) -> None:
        self.keywords = keywords
        self._set_by: dict[str, str] = {}
        self._ignored: list[str] = []
        self._inexact: list[tuple[str, str]] = []

    def unhonoured(self) -> tuple[tuple[str, str], ...]:
        """Each message with its hint."""
        hint = "passlens has nothing that corresponds to these options of atc."
        ignored = [(f"{', '.join(self._ignored)} had no effect", hint)] if self._ignored else []
        return (*self._inexact, *ignored)

    def add(self, name: str, value: str) -> None:
        if name in _HANDLERS and value:
            _HANDLERS[name](self, name, value)
        elif value.lower() not in _AS_ALWAYS.get(name, ()):
            self._ignored.append(f"--{name}={value}" if value else f"--{name}")

    def _set(self, ours: str, value: object, name: str) -> None:
        if self.keywords.get(ours) not in (None, value):
            other = self._set_by.get(ours, ours.replace("_", "-"))
            raise PasslensError(f"--{name} and --{other} set the same thing; give one of them")
        self.keywords[ours], self._set_by[ours] = value, name

    def chip(self, name: str, value: str) -> None:
        model = value.lower().removeprefix("ascend")
        found = next((each for each in _CHIPS if re.fullmatch(each[0], model)), None)
        if found is None:
            raise PasslensError(
                f"passlens has no device like --{name}={value}; it knows the Ascend310, 310B, 310P and 910 "
                "families, and --device takes a device file"
            )
        self._set("device", found[1], name)
        if model != found[2]:
            message = (
                f"--{name}={value} is simulated as an Ascend{found[2].upper()}, the nearest built-in device"
            )
            self._inexact.append((message, "A device file can give its own cores and clock; see --device."))

    def precision(self, name: str, value: str) -> None:
        if value.lower() not in (*PRECISIONS, *PRECISION_ALIASES):
            known = ", ".join(["fp16", "origin", *(each for each in PRECISION_ALIASES if each != "fp32")])
            raise PasslensError(f"there is no --{name} {value!r}; choose from {known}")
        self._set("precision", value, name)

    def outputs(self, name: str, value: str) -> None:
        self._set("outputs", [each.strip() for each in value.split(";") if each.strip()], name)

    def shapes(self, name: str, value: str) -> None:
        self._set("input_shape", value, name)

    def file(self, name: str, value: str) -> None:
        self._set(name, value, name)

    def no_reuse(self, name: str, value: str) -> None:
        self._set("memory_reuse", not _is_on(name, value), name)

    def one_stream(self, name: str, value: str) -> None:
        if _is_on(name, value):
            self._set("streams", 1, name)

    def aipp(self, name: str, value: str) -> None:
        self._set("aipp", True, name)
        message = f"--{name} switches --aipp on, but the crop, colour and mean in {value} are not applied"
        self._inexact.append((message, "Give --inputs as the model itself takes them."))

    def gears(self, name: str, value: str) -> None:
        """atc compiles one model for each gear, and we one in all: for the inputs, or else the largest."""
        shapes = self.keywords.get("input_shape")
        if not isinstance(shapes, str) or not (slots := len(re.findall(_OPEN, shapes))):
            raise PasslensError(f"--{name} needs an --input_shape with -1 for the sizes that it sets")
        rows = value.split(",") if name == "dynamic_batch_size" else value.split(";")
        gears = [re.split(r"\s*,\s*", row.strip()) for row in rows if row.strip()]
        width = {"dynamic_batch_size": 1, "dynamic_image_size": 2}.get(name, slots)
        fits = (len(gear) == width and all(re.fullmatch("[0-9]{1,9}", x) for x in gear) for gear in gears)
        if not gears or slots % width or not all(fits):
            raise PasslensError(f"--{name}={value} does not give a number for each -1 of --input_shape")
        if self.keywords.get("inputs") is None:
            largest = max(gears, key=lambda gear: prod(map(int, gear)))
            sizes = iter(largest * (slots // width))
            self.keywords["input_shape"] = re.sub(_OPEN, lambda _: next(sizes), shapes)
            message = f"of --{name}, only the largest gear is compiled: {self.keywords['input_shape']}"
        else:
            message = f"--{name} had no effect, as the inputs give the sizes"
        self._inexact.append((message, "The device passes need real sizes. --input_shape sets others."))


_OPEN = r"(?<=[:,\[\s])-1(?=\s*(?:[,;\]]|$))"
_HANDLERS: dict[str, Callable[[_Translator, str, str], None]] = {
    "soc_version": _Translator.chip,
    **dict.fromkeys(("precision_mode", "precision_mode_v2"), _Translator.precision),
    "out_nodes": _Translator.outputs,
    **dict.fromkeys(("input_shape", "input_shape_range"), _Translator.shapes),
    **dict.fromkeys(FILES, _Translator.file),
    "disable_reuse_memory": _Translator.no_reuse,
    "enable_single_stream": _Translator.one_stream,
    "insert_op_conf": _Translator.aipp,
    **dict.fromkeys(GEARS, _Translator.gears),
}


def _is_on(name: str, value: str) -> bool:
    if value.lower() not in ("0", "1", "false", "true"):
        raise PasslensError(f"--{name} must be 0, 1, false or true, not {value!r}")
    return value.lower() in ("1", "true")
