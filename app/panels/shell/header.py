"""The menus at the top: which model, for which device, with which options."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import dash_mantine_components as dmc
from dash import html

from compiler_core.adapters.onnx_tools.runtime import CPU, short_name
from compiler_core.adapters.onnx_tools.tools import TOOLS, is_installed
from compiler_core.options import ATC_PRECISIONS, LAYOUTS, PLACEMENTS, PRECISIONS, SCHEDULERS

from ...drawing.labels import shorten
from ...loading.pairs import can_swap
from ...loading.sources import list_samples
from ...session.setting_changes import devices
from ...session.state import Page
from ...session.uploaded_values import TITLES, label
from ..base import Children, Panel, does, recompiles
from ..widgets.elements import button, icon
from ..widgets.menus import item, menu
from . import graph_menu

PRECISION_HINTS = {
    "auto": "mixed, with float32 wherever your inputs need it",
    "origin": "Keep the model's own dtypes",
    "fp16": "Half precision everywhere, even where it overflows",
    "bf16": "bfloat16, on devices that have it",
    "mixed": "Half precision by lists of ops, with no check",
    "int8": "Quantise, and keep harmful or slower layers in fp16",
    "score": "Measure each node, and choose its dtype by a score",
    "mixed_bf16": "mixed in bfloat16, as ATC’s mixed_bfloat16",
    "cube_fp16": "Only the cube’s ops, as ATC’s allow_fp32_to_fp16",
}
ATC_FILES = {
    "fusion_switch_file": "fusion switch",
    "keep_dtype": "keep_dtype",
    "modify_mixlist": "modify_mixlist",
}
TOOL_HINTS = {
    "onnxruntime": "A step for each optimisation level",
    "onnxscript": "A step for each pass of its optimizer",
    "onnxslim": "A step for each pass, in each round",
    "onnxoptimizer": "A step for each of its default passes",
}


def draw(page: Page) -> Children:
    return [
        _models(page),
        _swap(page),
        button(
            [icon("open"), "Open"],
            does("chooseFile"),
            "Open a model, or several files as another compiler’s steps, or drop them anywhere (O)",
        ),
        html.Span(className="divider"),
        None if page.compilation.source.stages or page.compilation.source.is_opaque else _compilers(page),
        graph_menu.draw(page),
        _providers(page),
        *(_input_shapes(page) if page.compilation.is_external else _for_the_device(page)),
        _inputs(page),
        _switched_off(page),
    ]


def draw_share(page: Page) -> Children:
    items = [
        item("Copy link", does("copyLink"), "To this very view"),
        item("Save as SVG", does("savePicture", "svg"), "The graph as it is drawn"),
        item("Save as PNG", does("savePicture", "png"), "The graph as it is drawn"),
        item("Save a report", does("save", "report"), "One HTML file, without weights, that opens here"),
        item("Export as ONNX", does("save", "onnx"), "After the whole step, if it is not lowered yet"),
        item("Save as text", does("save", "text"), "After the whole step, one line a node"),
    ]
    return menu("share-menu", "Share", "Share", items)


def _swap(page: Page) -> Children:
    source = page.compilation.source
    if not can_swap(source):
        return None
    about = f"{source.stages[0].name} is the source, which is taken to be right. Swap the two"
    return html.Button("⇄", id="swap", className="button", title=about, **does("swap"))


def _inputs(page: Page) -> Children:
    """Values that the user gave decide every result, so they stay in view."""
    settings = page.compilation.settings
    given = {name: label(each) for name in TITLES if (each := getattr(settings, name)) is not None}
    items = [
        item(f"Remove the {TITLES[name]}", recompiles(**{name: None}), shorten(files, 50))
        for name, files in given.items()
    ]
    return (
        menu("values-menu", "Data", f"Your {', '.join(map(TITLES.__getitem__, given))}", items)
        if items
        else None
    )


def _switched_off(page: Page) -> Children:
    names, settings = page.compilation.switched_off, page.compilation.settings
    if not names:
        return None
    items = [
        item(name, recompiles(switch=name), "Switch it on again")
        if name in settings.disabled
        else item(name, {"disabled": True}, "The device file or the fusion switch file has switched it off")
        for name in names
    ]
    if len(settings.disabled) > 1:
        items.append(item("Switch all on again", recompiles(disable=[])))
    if settings.fusion_switch_file:
        items.append(_option_file(page, "fusion_switch_file", ATC_FILES["fusion_switch_file"]))
    title = f"Switched off: {', '.join(names)}"
    return menu("off-menu", f"{len(names)} off", title, [dmc.MenuLabel("Switched off"), *items])


def _compilers(page: Page) -> dmc.Menu:
    current, python = page.compilation.settings.with_, page.compilation.settings.python
    own = recompiles(with_=None, disable=[], provider=None)
    items = [item("passlens", own, "Our own passes, down to a device", not current)]
    for tool in TOOLS:
        hint = TOOL_HINTS[tool] if python or is_installed(tool) else f"Needs: pip install {tool}"
        items.append(item(tool, recompiles(with_=tool, disable=[]), hint, tool == current))
    return menu("compiler-menu", current or "our passes", "Compiler", [dmc.MenuLabel("Step through"), *items])


def _providers(page: Page) -> dmc.Menu | None:
    runtime = page.compilation.compiler.runtime
    if runtime is None:
        return None
    items = [
        item(
            short_name(each),
            recompiles(provider=None if each == CPU else each),
            chosen=each == runtime.provider,
        )
        for each in runtime.providers
    ]
    title = dmc.MenuLabel(f"Execution provider of {runtime.name}")
    return menu("provider-menu", short_name(runtime.provider), "Execution provider", [title, *items])


def _input_shapes(page: Page) -> list[Children]:
    """Another compiler's graphs have no device, and run at their own precision."""
    action = does("showDialog", "shapes-dialog")
    return (
        [button("Input shapes…", action, "The sizes of random inputs")] if page.compilation.open_sizes else []
    )


def _for_the_device(page: Page) -> list[Children]:
    options = menu("options-menu", "Options", "More options", _options(page), closeOnItemClick=False)
    return [_devices(page), _precisions(page), options]


def _models(page: Page) -> dmc.Menu:
    name, first = page.compilation.name, page.sessions.first.compilation.name
    samples = list_samples()
    items = [
        item(each.name, does("openSample", each.name), each.summary, each.name == name) for each in samples
    ]
    items.insert(0, dmc.MenuLabel("Samples"))
    if all(sample.name != first for sample in samples):
        items.insert(
            0, item(first, does("openFirst"), "The model that passlens was started with", first == name)
        )
    return menu(
        "model-menu", html.Strong(" → ".join(map(shorten, name.split(" → ")))), "Model", items, width=420
    )


def _devices(page: Page) -> dmc.Menu:
    known = devices(page.compilation.settings, page.sessions.first.compilation.settings)
    current = next(name for name, device in known.items() if device == page.compilation.settings.device)
    items = [item(name, recompiles(device=name), chosen=name == current) for name in known]
    items += [dmc.MenuDivider(), item("Open a device file…", does("chooseOptionFile", "device"))]
    return menu("device-menu", shorten(current, 20), "Device", [dmc.MenuLabel("Simulated device"), *items])


def _precisions(page: Page) -> dmc.Menu:
    current = page.compilation.context.options.precision
    items = [
        item(name, recompiles(precision=name), PRECISION_HINTS.get(name, ""), name == current)
        for name in (*PRECISIONS, *ATC_PRECISIONS)
    ]
    return menu("precision-menu", current, "Precision", [dmc.MenuLabel("Precision"), *items])


def _options(page: Page) -> list[Any]:
    settings = page.compilation.settings
    on_off = {"on": True, "off": False}
    streams = {"all": None, "1": 1, "2": 2} | (
        {str(settings.streams): settings.streams} if settings.streams else {}
    )
    rows = [
        _choice(
            page, "placement", "Delegate", "All that the device supports, or what pays", _same(PLACEMENTS)
        ),
        _choice(page, "layout", "Layout", "How formats are chosen", _same(LAYOUTS)),
        _choice(page, "streams", "Streams", "For kernels that can overlap", streams),
        _choice(page, "scheduler", "Scheduler", "By the critical path, or by descent", _same(SCHEDULERS)),
        _choice(page, "overlap", "Overlap", "Devices communicate while they compute", on_off),
        _choice(page, "memory_reuse", "Reuse memory", "Dead tensors give up their bytes", on_off),
        _choice(page, "aipp", "AIPP", "Images come through the preprocessor", on_off),
    ]
    actions = [_option_file(page, setting, title) for setting, title in ATC_FILES.items()]
    actions.append(_calibration(page))
    actions.append(item("Open a configuration…", does("chooseOptionFile", "config")))
    actions.append(_dialog("Paste an atc command line…", "atc-dialog"))
    if page.compilation.open_sizes:
        actions.append(_dialog("Set input shapes…", "shapes-dialog"))
    return [*rows, dmc.MenuDivider(), *actions]


def _dialog(title: str, id: str) -> dmc.MenuItem:
    """The Options menu otherwise stays open, and would cover the dialog."""
    return item(title, does("showDialog", id) | {"closeMenuOnClick": True})


def _option_file(page: Page, setting: str, title: str) -> dmc.MenuItem:
    current = getattr(page.compilation.settings, setting)
    if current is None:
        return item(f"Open a {title} file…", does("chooseOptionFile", setting))
    name = shorten(Path(current).name) if isinstance(current, str | os.PathLike) else ""
    return item(f"Drop the {title} file", recompiles(**{setting: None}), name)


def _calibration(page: Page) -> dmc.MenuItem:
    if (given := page.compilation.settings.calibration) is None:
        return item("Open calibration data…", does("chooseValues", "calibration"))
    return item("Drop the calibration data", recompiles(calibration=None), shorten(label(given)))


def _same(names: tuple[str, ...]) -> dict[str, Any]:
    return {name: name for name in names}


def _choice(page: Page, setting: str, title: str, hint: str, values: Mapping[str, Any]) -> html.Div:
    current = getattr(page.compilation.settings, setting)
    buttons = [
        dmc.MenuItem(text, className="chosen" if value == current else "", **recompiles(**{setting: value}))
        for text, value in values.items()
    ]
    return html.Div(
        [html.Div([title, html.Small(hint)]), html.Div(buttons, className="segments")], className="option"
    )


PANEL = Panel("menus", draw)
SHARE = Panel("share", draw_share)
