"""Which passes and rules are off: by name, or by ATC's fusion switch file."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from compiler_core.metadef import Code, Diagnostic, Severity
from compiler_core.passes.base import Pass
from compiler_core.support.errors import PasslensError
from compiler_core.support.text_files import did_you_mean, read_text

# Each of the file's sections governs the rules of these passes.
SECTIONS = {"GraphFusion": ("recognize", "fuse_ops"), "UBFusion": ("fuse_kernels",)}

# ATC's fusion passes, and our rules that do the same.
ATC_NAMES = {
    "ConvBatchnormFusionPass": ("conv_batchnorm",),
    "AConv2dMulFusion": ("conv_scale",),
    "TBEConvAddFusion": ("conv_bias",),
    "MulAddFusionPass": ("mul_add",),
    "SoftmaxFusionPass": ("softmax",),
    "ReshapeTransposeFusionPass": ("transpose_as_reshape",),
    "AutomaticUbFusion": ("fuse_elementwise", "fuse_epilogue"),
    "TbeEltwiseFusionPass": ("fuse_elementwise",),
}
# GE's names end like this. Any other may be a slip for one that we have.
_GE_PASS = re.compile(r"(?i:\w*[a-z0-9](pass|fusion)(v?[0-9]+)?)|[A-Z]\w*[0-9]")

Switch = tuple[str | None, str, bool]  # its section if it is in one, its name, and whether it is on


def switchable(passes: Sequence[Pass]) -> list[str]:
    """The names of the passes and rules that can be switched off."""
    rules = [rule for each in passes for rule in (each.optional_rules if each.required else each.all_rules)]
    return [*(each.name for each in passes if not each.required), *(rule.name for rule in rules)]


def checked(names: Iterable[str], passes: Sequence[Pass]) -> frozenset[str]:
    """The names to switch off, in the letter case of their passes and rules."""
    known = [
        "import",
        *(each.name for each in passes),
        *(rule.name for each in passes for rule in each.all_rules),
    ]
    by_lower_case = {name.lower(): name for name in known}
    spelled = frozenset(name if name in known else by_lower_case.get(name.lower(), name) for name in names)
    for name in sorted(spelled.difference(switchable(passes))):
        if name in known:
            raise PasslensError(f"{name} cannot be switched off, as the later steps need it")
        hint = did_you_mean(name, known) or " (see `passlens list passes` and `passlens list rules`)"
        raise PasslensError(f"there is no pass or rule {name!r} to switch off{hint}")
    return spelled


def _homes(passes: Sequence[Pass]) -> dict[str, str]:
    """For each rule, the first pass that has it. Later ones only borrow it."""
    return {rule.name: each.name for each in reversed(passes) for rule in each.all_rules}


def rules_of(disabled: frozenset[str], passes: Sequence[Pass]) -> set[str]:
    """A pass that is off takes its rules with it, also from the later passes that borrow them."""
    home = _homes(passes)
    borrowed = {rule.name for each in passes for rule in each.all_rules if home[rule.name] != each.name}
    return {name for name in borrowed if home[name] in disabled}


def unmatched(name: str, where: str, known: Iterable[str]) -> Diagnostic:
    message = f"{name} in {where} matches no rule, so it has no effect{did_you_mean(name, known)}"
    hint = "`passlens list rules` names the rules."
    return Diagnostic(Code.NO_EFFECT, message, actual=name, hint=hint, severity=Severity.WARNING)


def _lacking(name: str, where: str) -> Diagnostic:
    """GE has hundreds, and one with a similar name does something else."""
    message = f"{name} in {where} is not among the passes of GE that passlens has, so it has no effect"
    hint = f"It has {', '.join(ATC_NAMES)}. `passlens list rules` names its own rules."
    return Diagnostic(Code.NO_EFFECT, message, actual=name, hint=hint, severity=Severity.WARNING)


def read_fusion_switches(path: Path, passes: Sequence[Pass]) -> tuple[set[str], list[Diagnostic]]:
    """The rules that the file switches off, and a warning for each name in it that means nothing here."""
    names = {name: (name,) for name in switchable(passes)} | ATC_NAMES
    by_lower_case = {name.lower(): rules for name, rules in names.items()}
    state: dict[str, bool] = {}
    warnings = []
    switches = _parse(read_text(path), path)
    if not switches:
        warnings.append(Diagnostic(Code.NO_EFFECT, f"{path.name} holds no switch", severity=Severity.WARNING))
    warnings += _contradictions(switches, path)
    switches.sort(key=lambda each: each[1].upper() != "ALL")  # a name overrides ALL
    for section, name, on in switches:
        if name.upper() == "ALL":
            steps = SECTIONS[section] if section else [step for each in SECTIONS.values() for step in each]
            state |= {rule: on for rule, home in _homes(passes).items() if home in steps}
        elif name.lower() in by_lower_case:
            state |= dict.fromkeys(by_lower_case[name.lower()], on)
        elif _GE_PASS.fullmatch(name):
            warnings.append(_lacking(name, path.name))
        else:
            warnings.append(unmatched(name, path.name, names))
    return {name for name, on in state.items() if not on}, warnings


def _contradictions(switches: Sequence[Switch], path: Path) -> Iterator[Diagnostic]:
    last = {(section, name.lower()): on for section, name, on in switches}
    for name in dict.fromkeys(name for section, name, on in switches if on != last[section, name.lower()]):
        message = f"{path.name} switches {name} both on and off; the last one counts"
        yield Diagnostic(Code.NO_EFFECT, message, actual=name, severity=Severity.WARNING)


def _parse(text: str, path: Path) -> list[Switch]:
    text = re.sub(r"(?m)^[ \t]*(#|//).*$", "", text)
    if text.lstrip().startswith(("{", "[")):
        return _parse_json(text, path)
    switches: list[Switch] = []
    for number, line in enumerate(text.split("\n"), 1):
        if line.strip():
            match = re.fullmatch(
                r"\s*[\"']?([^\s:=\"']+)[\"']?\s*[:=]\s*[\"']?(\w+)[\"']?\s*[,;]?\s*(#.*)?", line
            )
            if not match:
                raise PasslensError(
                    f"{path}, line {number}: expected `Name:on` or `Name:off`, not {line.strip()!r}"
                )
            switches.append((None, match[1], _is_on(match[2], f"{path}, line {number}: {match[1]}")))
    return switches


def _parse_json(text: str, path: Path) -> list[Switch]:
    try:
        document = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise PasslensError(f"{path} is not valid JSON: {error}") from error
    form = f'{path} must look like {{"Switch": {{"GraphFusion": {{"Name": "off"}}, "UBFusion": {{}}}}}}'
    top = {key.lower(): value for key, value in document.items()} if isinstance(document, dict) else {}
    if not isinstance(top.get("switch"), dict):
        raise PasslensError(form)
    switches: list[Switch] = []
    for key, entries in top["switch"].items():
        section = next((name for name in SECTIONS if name.lower() == key.lower()), None)
        if section is None or not isinstance(entries, dict):
            raise PasslensError(f"{form}; {key!r} does not fit")
        switches += [
            (section, name.strip(), _is_on(value, f"{path}: {name}")) for name, value in entries.items()
        ]
    return switches


def _is_on(value: object, where: str) -> bool:
    word = str(value).strip().lower()
    if word not in ("on", "off", "true", "false"):
        raise PasslensError(f'{where} must be "on" or "off", not {value!r}')
    return word in ("on", "true")
