"""The rows of `passlens list`."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import onnx.defs

import device_sim
from compiler_core.ir.printer import format_attribute
from compiler_core.metadef import Attribute, MetaDef, Port, Registry, Tier
from compiler_core.metadef.onnx_defs import CURRENT_OPSET
from compiler_core.ops import builtin_registry
from compiler_core.pipeline import IMPORT, IMPORT_SUMMARY
from compiler_core.support.source_lines import source_file

from ..loading.plugins import Extensions
from ..loading.settings import Settings
from ..loading.sources import list_samples

Row = dict[str, str]


def samples(extensions: Extensions) -> list[Row]:
    return [{"name": each.name, "summary": each.summary} for each in list_samples()]


def passes(extensions: Extensions) -> list[Row]:
    steps = [(IMPORT, IMPORT_SUMMARY), *((each.name, each.summary) for each in extensions.pipeline())]
    return [{"name": name, "summary": summary} for name, summary in steps]


def rules(extensions: Extensions) -> list[Row]:
    rows: dict[str, Row] = {}
    for each in extensions.pipeline(Settings(precision="score", scheduler="gradient").passes()):
        for rule in each.all_rules:
            rows.setdefault(rule.name, {"name": rule.name, "pass": each.name, "summary": rule.summary})
    return list(rows.values())


def devices(extensions: Extensions) -> list[Row]:
    return [
        {"name": name, "summary": device_sim.load_device(name).description}
        for name in device_sim.device_names()
    ]


def ops(extensions: Extensions) -> list[Row]:
    """The native ops and the standard fallback ops. ONNX Runtime's own ops also run, but are not listed."""
    kernels = device_sim.builtin_kernels().extended(extensions.kernels)
    return [
        {
            "name": metadef.primitive.name,
            "schema": _signature(metadef),
            "tier": metadef.tier,
            "kernels": ", ".join(kernels.names_for(metadef)) if metadef.tier is Tier.NATIVE else "",
            "file": source_file(type(metadef.op)),
        }
        for metadef in _metadefs(builtin_registry().extended(extensions.ops))
    ]


def _metadefs(registry: Registry) -> Iterator[MetaDef]:
    standard = {each.name for each in onnx.defs.get_all_schemas() if not each.domain}
    for name in [*sorted(registry.native), *sorted(standard - registry.native.keys())]:
        if metadef := registry.find(name, None if name in registry.native else CURRENT_OPSET):
            yield metadef


def _signature(metadef: MetaDef) -> str:
    """Such as `(X, W, B?; group=1, pads) → Y`."""
    inputs, outputs = (
        ", ".join(map(_port, ports)) for ports in (metadef.primitive.inputs, metadef.primitive.outputs)
    )
    attributes = ", ".join(_attribute(name, each) for name, each in metadef.schema.attributes.items())
    deprecated = " (deprecated)" if metadef.schema.deprecated else ""
    return f"({'; '.join(filter(None, (inputs, attributes)))}) → {outputs or '()'}{deprecated}"


def _port(port: Port) -> str:
    return port.name + ("…" if port.variadic else "?" if port.optional else "")


def _attribute(name: str, attribute: Attribute) -> str:
    if attribute.default is not None:
        return f"{name}={format_attribute(attribute.default)}"
    return name if attribute.required else f"{name}?"


TOPICS: dict[str, Callable[[Extensions], list[Row]]] = {
    each.__name__: each for each in (samples, passes, rules, ops, devices)
}


def rows(topic: str, extensions: Extensions, lesson_folders: Iterable[Path]) -> list[Row]:
    if topic in TOPICS:
        return TOPICS[topic](extensions)
    from ..teaching.library import Library

    found = [each for each in Library(lesson_folders).lessons() if f"{each.kind}s" == topic]
    return [{"name": each.name, "title": each.title, "summary": each.summary} for each in found]
