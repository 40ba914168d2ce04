"""The scripts' declarations (assets/types/) describe what Python really sends and reads."""

import json
import re
from dataclasses import asdict
from typing import get_args

import pytest

import passlens
from passlens.drawing.scene_nodes import Mark, NodeKind
from passlens.panels.canvas.scene import scene
from passlens.panels.canvas.side_by_side import scene_beside
from passlens.server.routes import status
from passlens.session.view import View
from tests.helpers.page import layered, page_of
from tests.helpers.paths import ROOT

SOURCE = "".join(path.read_text(encoding="utf-8") for path in (ROOT / "assets/types").glob("*.d.ts"))
ALIASES = dict(re.findall(r"^type (\w+) = (.+);$", SOURCE, re.M))
INTERFACES = {
    name: (base, body)
    for name, base, body in re.findall(
        r"^interface (\w+)(?: extends (\w+))? \{$(.*?)^\}", SOURCE, re.M | re.S
    )
}
SCALARS = {
    "string": (str,),
    "number": (int, float),
    "boolean": (bool,),
    "null": (type(None),),
    "undefined": (),
}


def fields_of(interface):
    """An optional field's name ends in a question mark."""
    base, body = INTERFACES[interface]
    return (fields_of(base) if base else {}) | dict(re.findall(r"^  (\w+\??): (.+);$", body, re.M))


def mismatches(value, declared, where):
    """Checks JSON against as much of TypeScript as the declarations use."""
    declared = ALIASES.get(declared, declared)
    if declared in INTERFACES and isinstance(value, dict):
        fields = {name.rstrip("?"): kind for name, kind in fields_of(declared).items()}
        required = {name for name in fields_of(declared) if not name.endswith("?")}
        wrong = [f"{where}.{name}" for name in (required - value.keys()) | (value.keys() - fields.keys())]
        parts = [(value[name], fields[name], f"{where}.{name}") for name in fields.keys() & value.keys()]
        return wrong + [each for part in parts for each in mismatches(*part)]
    if (parts := parts_of(value, declared)) is not None:
        return [each for part, kind in parts for each in mismatches(part, kind, where)]
    if " | " in declared and "<" not in declared:
        return min((mismatches(value, each, where) for each in declared.split(" | ")), key=len)
    return [] if type(value) in SCALARS.get(declared, ()) or json.dumps(value) == declared else [where]


def parts_of(value, declared):
    """The members of a record, array or tuple, each with its type."""
    record = re.fullmatch(r"(?:Partial<)?Record<(\w+), (.+?)>+", declared)
    if record and isinstance(value, dict):
        return [pair for entry in value.items() for pair in zip(entry, record.groups(), strict=True)]
    if declared.endswith("[]") and isinstance(value, list):
        return [(each, declared[:-2]) for each in value]
    members = re.fullmatch(r"\[(.+)\]", declared)
    if members and isinstance(value, list) and len(value) == len(kinds := members[1].split(", ")):
        return list(zip(value, kinds, strict=True))
    return None


def check(value, interface):
    return sorted(set(mismatches(json.loads(json.dumps(value)), interface, interface)))


def test_the_view_is_declared_as_python_reads_it():
    view = asdict(View(opened=("a",), closed=("b",), choices={"memory": "Run"}))
    del view["added"]
    assert check(view, "View") == sorted(f"View.{name}" for name in fields_of("AddedFields"))


@pytest.mark.parametrize(
    ("source", "view"),
    [
        ("residual_net", {"step": "fuse_kernels"}),
        ("broken_inference", {"step": "validate", "node": "dense", "focus": 1}),
        (layered(40), {"step": "simplify", "node": "/net/layer.7/Sin_3"}),
    ],
    ids=["fused", "invalid", "grouped"],
)
def test_scenes_and_the_status_are_declared_as_python_sends_them(source, view):
    compilation = passlens.compile(source)
    page = page_of(compilation, **view)
    assert check(scene(page, page_of(compilation)), "Scene") == []
    assert check(scene_beside(page), "SceneBeside") == []
    assert check(status(page.sessions, page.session), "Status") == []


def test_every_kind_and_mark_is_declared():
    for name, literal in (("NodeKind", NodeKind), ("Mark", Mark)):
        assert set(map(json.loads, ALIASES[name].split(" | "))) == set(get_args(literal))


def test_a_missing_extra_or_mistyped_field_is_noticed():
    drawn = scene(page_of(passlens.compile("conv_bn_relu")), None)
    drawn["hop"] = drawn.pop("hops")
    drawn["nodes"][0] |= {"kind": "circle", "marks": {"added": "1"}}
    assert check(drawn, "Scene") == ["Scene.hop", "Scene.hops", "Scene.nodes.kind", "Scene.nodes.marks"]
