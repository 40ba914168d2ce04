"""Loads plug-in files. What one defines at its top level joins one compilation, not the process."""

import itertools
import sys
import threading
from collections.abc import Iterable
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path
from types import ModuleType

from compiler_core.metadef import Code, Diagnostic, Op, Registry, Severity
from compiler_core.ops import ops_in
from compiler_core.passes.base import Pass
from compiler_core.passes.sequence import PASSES
from compiler_core.rewrite import Rule
from compiler_core.support.errors import PasslensError
from compiler_core.support.source_lines import describe_exception
from compiler_core.support.text_files import did_you_mean, read_text
from device_sim import KernelFactory

from .sibling_modules import importing_from

_numbers = itertools.count()
_loading = threading.RLock()  # all of a server's threads share sys.path


@dataclass
class Extensions:
    ops: list[type[Op]] = field(default_factory=list)
    kernels: list[type[KernelFactory]] = field(default_factory=list)
    rules: list[Rule] = field(default_factory=list)
    passes: list[Pass] = field(default_factory=list)

    def pipeline(self, built_in: Iterable[Pass] = PASSES) -> tuple[Pass, ...]:
        """The built-in passes, with the plug-ins' passes and rules in their places."""
        passes = list(built_in)
        for new in reversed(self.passes):
            if any(each.name == new.name for each in passes):
                raise PasslensError(f"a plug-in's pass is called {new.name}, as another step is")
            passes.insert(_position(passes, new.after, f"pass {new.name}") + 1, new)
        for new_rule in self.rules:
            if any(new_rule.name in (each.name, *(old.name for old in each.all_rules)) for each in passes):
                raise PasslensError(f"{new_rule.source}: the name {new_rule.name} is taken by a rule or pass")
            index = _position(passes, new_rule.step, f"rule {new_rule.name}")
            if type(passes[index]).run is not Pass.run:
                raise PasslensError(f"{new_rule.source}: {new_rule.step} takes no rules; add a pass after it")
            passes[index] = replace(passes[index], extra_rules=(*passes[index].extra_rules, new_rule))
        return tuple(passes)

    def stray_kernels(self, registry: Registry) -> list[Diagnostic]:
        """A kernel finds its op by name, so one with a misspelt name would silently never run."""
        found = []
        for kernel in self.kernels:
            for name in (each for each in kernel.ops if registry.find(each) is None):
                meant = [each for each in registry.native if each.endswith(f".{name}")]
                hint = f"; did you mean {meant[0]}?" if meant else did_you_mean(name, registry.native)
                message = f"the kernel {kernel.name or kernel.__name__} is for {name}, which is no op{hint}"
                found.append(Diagnostic(Code.NO_EFFECT, message, severity=Severity.WARNING))
        return found


def _position(passes: list[Pass], name: str, who: str) -> int:
    names = [each.name for each in passes]
    if name not in names:
        raise PasslensError(
            f"the plug-in's {who} names the step {name!r}, which does not exist{did_you_mean(name, names)}"
        )
    return names.index(name)


def load_plugins(paths: Iterable[Path]) -> Extensions:
    found = Extensions()
    for path in paths:
        module = _execute(path)
        before = sum(map(len, vars(found).values()))
        _collect(module, found)
        if sum(map(len, vars(found).values())) == before:
            raise PasslensError(f"the plug-in {path} defines no op, kernel, rule or pass")
    return found


def _execute(path: Path) -> ModuleType:
    text, folder = read_text(path), path.resolve().parent
    module = ModuleType(f"passlens_plugin_{next(_numbers)}")
    module.__file__ = str(path.absolute())
    sys.modules[module.__name__] = module  # where dataclasses and `inspect` look for it
    try:
        # Its folder comes last, so that no file there hides an installed module.
        with _loading, nullcontext() if str(folder) in sys.path else importing_from(folder, is_first=False):
            exec(compile(text, module.__file__, "exec"), vars(module))
    except SyntaxError as error:
        raise PasslensError(f"the plug-in has a syntax error: {error.msg} ({path}:{error.lineno})") from error
    except (Exception, SystemExit) as error:
        raise PasslensError(f"the plug-in raised {describe_exception(error)}") from error
    return module


def _collect(module: ModuleType, found: Extensions) -> None:
    values = [value for name, value in vars(module).items() if not name.startswith("_")]
    classes = [each for each in values if isinstance(each, type) and each.__module__ == module.__name__]
    passes = [each() for each in classes if issubclass(each, Pass)]
    for each in passes:
        if not hasattr(each, "name"):
            raise PasslensError(f"{module.__file__}: the pass {type(each).__name__} needs a `name`")
    in_passes = [rule for each in passes for rule in each.rules]
    rules = [
        each for each in values if isinstance(each, Rule) and each.function.__module__ == module.__name__
    ]
    found.ops += ops_in(module)
    found.kernels += [each for each in classes if issubclass(each, KernelFactory)]
    found.rules += [each for each in rules if each not in in_passes]
    found.passes += passes
