"""All that we use of torch's private APIs: hooks that watch a compilation, and switches for its rules.

No hook changes what is compiled. If one has moved, importing this file says so.
"""

from __future__ import annotations

import gc
import importlib
import inspect
import re
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial, reduce, wraps
from operator import attrgetter
from typing import Any, NamedTuple
from unittest.mock import patch

import torch

from . import FUSION, OWN_RANDOM_NUMBERS
from .cache import use_own_cache

TESTED = "2.11, 2.13 and 2.14"
DECOMPOSITION, LOWERING = "decomposition", "lowering"  # such a rule is named as in aten.add:lowering

Function = Callable[..., Any]
Recorder = Any  # recorder.py's, which builds on this file


class UntestedVersionError(Exception):
    pass


def _require(module: str, *names: str) -> Any:
    """The module, if it has all these attributes."""
    try:
        found = importlib.import_module(module)
        for name in names:
            reduce(getattr, name.split("."), found)
    except (ImportError, AttributeError) as error:
        raise UntestedVersionError(
            f"torch {torch.__version__} lacks what passlens needs to watch Inductor ({error}); "
            f"it was tested with torch {TESTED}"
        ) from None
    return found


use_own_cache()  # before Inductor is imported

_PHASES = {
    "pre_grad": "_recursive_pre_grad_passes",
    "joint": "_recursive_joint_graph_passes",
    "post_grad": "_recursive_post_grad_passes",
}
_ENTRIES = ("GraphPatternEntry", "LoweringPatternEntry", "ReplacementPatternEntry")
_require("torch", "_TorchCompileInductorWrapper.__call__", "_C.DispatchKey")
_compile_fx = _require(
    "torch._inductor.compile_fx",
    *_PHASES.values(),
    "min_cut_rematerialization_partition",
    "_compile_fx_inner",
)
SETTINGS = {FUSION: ("max_fusion_size", 1), OWN_RANDOM_NUMBERS: ("fallback_random", True)}  # when off
_SWITCHED = ("disabled_passes", *(name for name, _ in SETTINGS.values()))
_config = _require("torch._inductor.config", *_SWITCHED, "fx_graph_cache", "get_config_copy")
_aot_config = _require("torch._functorch.config", "enable_autograd_cache")
_aot = _require("torch._functorch._aot_autograd.graph_compile", "run_joint_graph_passes_on_hops")
_observer = _require(
    "torch.fx.passes.graph_transform_observer",
    "GraphTransformObserver.apply_gm_pass",
    "GraphTransformObserver.apply_graph_pass",
).GraphTransformObserver
_patterns = _require("torch._inductor.pattern_matcher", *(f"{each}.apply" for each in _ENTRIES))
_decompositions = _require(
    "torch._inductor.decomposition", "decompositions", "fast_random_decomps.cache_clear"
)
_lowering = _require("torch._inductor.lowering", "lowerings", "fallback_handler")
_scheduler = _require("torch._inductor.scheduler", "BaseSchedulerNode.mark_run")
_wrapper = _require(
    "torch._inductor.codegen.wrapper",
    "PythonWrapperCodegen.define_kernel",
    "PythonWrapperCodegen.generate_kernel_call",
).PythonWrapperCodegen
_all_decompositions = _require("torch._decomp", "decomposition_table").decomposition_table
_errors = _require("torch._inductor.exc", "InvalidCxxCompiler")
_dynamo_errors = _require("torch._dynamo.exc", "RestartAnalysis")
_traceback = _require("torch.fx.traceback", "get_current_meta")
_ops = _require("torch._ops", "OpOverload", "OpOverloadPacket", "HigherOrderOperator")
_control_flow = _require("torch._higher_order_ops.utils", "setup_compilation_env")
DispatchMode = _require("torch.utils._python_dispatch", "TorchDispatchMode").TorchDispatchMode
_DEFAULTS = _config.get_config_copy()
_DISPATCH_KEYS = (torch._C.DispatchKey.CompositeImplicitAutograd, torch._C.DispatchKey.Autograd)


class Rule(NamedTuple):
    name: str
    kind: str  # pass, pattern, decomposition or lowering
    functions: tuple[Any, ...]  # whose source explains it
    switch: str  # the Python that switches it off


# Switching off. `--disable` runs the very lines that triage advises, so a trial also tests the advice.

_PASS = 'torch._inductor.config.disabled_passes += ",{name}"'
_PATTERN = """\
from torch._inductor.pattern_matcher import {entry} as Entry
Entry.apply = lambda self, *args, apply=Entry.apply: (
    None if {own_name} == "{name}" else apply(self, *args))"""
_HANDLER_NAME = 'getattr(self.handler, "__name__", "")'
_SEARCH_NAME = 'inspect.getclosurevars(self.extra_check).nonlocals["search_fn"].__name__'
_OVERLOADS = """\
from torch._inductor import decomposition, lowering
packet = torch.ops.{name}
for op in (getattr(packet, each) for each in packet.overloads()):
"""
_LOWERING = _OVERLOADS + "    lowering.lowerings[op] = lowering.fallback_handler(op, False)"
_DECOMPOSITION = (  # the op is then left to eager's kernel, as a lowering may well share the mistake
    _LOWERING
    + """
    decomposition.decompositions.pop(op, None)
    for key in ("CompositeImplicitAutograd", "Autograd"):
        op.py_kernels.pop(getattr(torch._C.DispatchKey, key), None)
    op._dispatch_cache.clear()
decomposition.fast_random_decomps.cache_clear()"""
)
PREAMBLE = """\
import torch._inductor.config
torch._inductor.config.fx_graph_cache = False  # it may hold the wrong code"""


def _pattern_switch(entry: str, name: str, is_named: bool) -> str:
    if entry != "ReplacementPatternEntry":
        return _PATTERN.format(entry=entry, own_name=_HANDLER_NAME, name=name)
    if is_named:
        return _PATTERN.format(entry=entry, own_name='getattr(self, "pattern_name", "")', name=name)
    return "import inspect\n" + _PATTERN.format(entry=entry, own_name=_SEARCH_NAME, name=name)


def _switches(name: str) -> list[str]:
    """A plain name may be a pass's or any sort of pattern's."""
    if not re.fullmatch(r"[\w.:<>]+", name):  # it becomes part of a program
        return []
    if name in SETTINGS:
        return ["torch._inductor.config.{} = {}".format(*SETTINGS[name])]
    op, _, kind = name.partition(":")
    if kind:
        return (
            [(_LOWERING if kind == LOWERING else _DECOMPOSITION).format(name=op)] if _overloads(name) else []
        )
    patterns = (_pattern_switch(entry, name, is_named) for entry in _ENTRIES for is_named in (True, False))
    return [_PASS.format(name=name), *dict.fromkeys(patterns)]


def _overloads(rule: str) -> list[Any]:
    """Those of the op in a name such as aten.add:lowering; none for any other name."""
    found = re.fullmatch(rf"([A-Za-z_]\w*)\.([A-Za-z_]\w*):(?:{DECOMPOSITION}|{LOWERING})", rule)
    packet = found and getattr(getattr(torch.ops, found[1], None), found[2], None)
    return [getattr(packet, each) for each in packet.overloads()] if hasattr(packet, "overloads") else []  # type: ignore[union-attr]


@contextmanager
def switched_off(names: Collection[str]) -> Iterator[None]:
    ops = [op for name in names for op in _overloads(name)]
    with ExitStack() as stack:
        stack.callback(_forget_dispatch, ops)
        stack.enter_context(_config.patch({name: getattr(_config, name) for name in _SWITCHED}))
        for entry in (getattr(_patterns, each) for each in _ENTRIES):
            stack.enter_context(patch.object(entry, "apply", entry.apply))
        for op in ops:
            stack.enter_context(patch.dict(op.py_kernels))
            stack.enter_context(_restoring(_lowering.lowerings, op))
            stack.enter_context(_restoring(_decompositions.decompositions, op))
        for switch in (switch for name in names for switch in _switches(name)):
            exec(switch, {"torch": torch})
        yield


@contextmanager
def _restoring(table: dict[Any, Any], key: Any) -> Iterator[None]:
    """Only this entry, as Inductor registers others while it compiles."""
    before = table.get(key)
    try:
        yield
    finally:
        table.pop(key, None)
        table.update({key: before} if before else {})


def _forget_dispatch(ops: Collection[Any]) -> None:
    _decompositions.fast_random_decomps.cache_clear()
    for op in ops:
        op._dispatch_cache.clear()


def is_op_rule(name: str) -> bool:
    return bool(_overloads(name))


def pattern_names() -> set[str]:
    """Of all that are registered, which most are only after a compilation."""
    kinds = tuple(getattr(_patterns, each) for each in _ENTRIES)
    return {_pattern_rule(each).name for each in gc.get_objects() if type(each) in kinds}


# The rules


def _pattern_rule(entry: Any) -> Rule:
    kind = next(each for each in _ENTRIES if isinstance(entry, getattr(_patterns, each)))
    if hasattr(entry, "handler"):
        functions: tuple[Any, ...] = (entry.handler,)
    else:  # only its check still knows the functions that it was traced from
        known = inspect.getclosurevars(entry.extra_check).nonlocals
        functions = tuple(known[each] for each in ("search_fn", "replace_fn") if each in known)
    given = getattr(entry, "pattern_name", None)
    name = given or getattr(next(iter(functions), None), "__name__", "unnamed_pattern")
    return Rule(name, "pattern", functions, _pattern_switch(kind, name, bool(given)))


def _op_rule(kind: str, op: Any, function: Any) -> Rule:
    name = f"{op.overloadpacket}:{kind}"
    return Rule(name, kind, (function,), "\n".join(_switches(name)))


def decomposition_of(node: Any) -> Rule | None:
    """The entry of Inductor's table that has made this node."""
    if not isinstance(copy := node.meta.get("original_aten"), _ops.OpOverload):
        return None
    op = attrgetter(str(copy))(torch.ops)  # a copy of an op does not equal it
    function = op is not node.target and _decompositions.fast_random_decomps().get(op)
    return _op_rule(DECOMPOSITION, op, function) if function else None


def lowering_of(target: Any) -> Rule | None:
    """None for an op that makes no code: a view, or one that is left to eager's kernel."""
    if not isinstance(target, _ops.OpOverload) or target.is_view or target.namespace not in ("aten", "prims"):
        return None
    function = _lowering.lowerings.get(target)
    is_lowered = function and not getattr(function, "_is_fallback_handler", False)
    return _op_rule(LOWERING, target, function) if is_lowered and "inductor" not in str(target) else None


def is_for_inductor_only(target: Any) -> bool:
    """A lowering pattern leaves a node that takes Inductor's own IR, and no tensors."""
    return hasattr(target, "_inductor_lowering_function")


def traced_from(meta: dict[str, Any]) -> tuple[int, str]:
    """The id of the graph that was being traced, and the name of its node."""
    return next(((each.graph_id, each.name) for each in meta.get("from_node") or ()), (0, ""))


def break_reason(module: Any) -> str:
    reason = getattr(module, "compile_subgraph_reason", None)
    if not reason or not reason.graph_break:
        return ""
    places = (f" ({frame.filename.rpartition('/')[2]}:{frame.lineno})" for frame in reason.user_stack[::-1])
    return f"{reason.reason.strip().splitlines()[0]}{next(places, '')}"


def changed_settings() -> str:
    """The lines that set what the user's program has changed in Inductor's configuration."""
    changed = {name: x for name, x in _config.get_config_copy().items() if x != _DEFAULTS.get(name)}
    plain = {name: x for name, x in changed.items() if isinstance(x, int | float | str | None)}
    return "\n".join(f"torch._inductor.config.{name} = {x!r}" for name, x in plain.items())


def compiled(model: Any) -> Any:
    """One that the script has compiled itself keeps its options, such as `dynamic`."""
    marks = ("_orig_mod", "_compiled_call_impl", "_torchdynamo_orig_callable")
    return model if any(getattr(model, each, None) is not None for each in marks) else torch.compile(model)


@contextmanager
def uncompiled() -> Iterator[None]:
    """Ignores each torch.compile but torch's own: eager `cond` needs it to find what its branches read."""
    original = _control_flow.setup_compilation_env

    @contextmanager
    def with_dynamo() -> Iterator[Any]:
        with torch.compiler.set_stance("default"), original() as backend:
            yield backend

    with (
        patch.object(_control_flow, "setup_compilation_env", with_dynamo),
        torch.compiler.set_stance("force_eager"),
    ):
        yield


def causes_of(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = getattr(error, "inner_exception", None) or error.__cause__


def is_restart(error: BaseException) -> bool:
    """Whether it only tells Dynamo to trace the function again."""
    return any(isinstance(each, _dynamo_errors.RestartAnalysis) for each in causes_of(error))


def compile_in_this_process() -> None:
    _config.compile_threads = _DEFAULTS["compile_threads"] = 1


def prefer_first_graphs() -> None:
    """Of the graphs that fit a call, Dynamo would take the last used, and so a replay would take others."""
    _require("torch", "_C._dynamo.eval_frame._set_lru_cache")._C._dynamo.eval_frame._set_lru_cache(False)


def lacks_cpp_compiler(error: BaseException) -> bool:
    return any(isinstance(each, _errors.InvalidCxxCompiler) for each in causes_of(error))


# The hooks. Each gets the recorder, the function that it wraps, and that function's arguments.


@contextmanager
def watched(recorder: Recorder) -> Iterator[None]:
    hooks: list[tuple[Any, str, Function]] = [
        (torch._TorchCompileInductorWrapper, "__call__", _on_graph),
        *((_compile_fx, name, partial(_on_phase, phase)) for phase, name in _PHASES.items()),
        (_observer, "apply_gm_pass", _on_pass),
        (_observer, "apply_graph_pass", _on_pass),
        *((getattr(_patterns, each), "apply", _on_pattern) for each in _ENTRIES),
        (_aot, "run_joint_graph_passes_on_hops", _on_nested_regions),
        (_compile_fx, "min_cut_rematerialization_partition", _on_partition),
        (_compile_fx, "_compile_fx_inner", _on_codegen),
        (_scheduler.BaseSchedulerNode, "mark_run", _on_scheduled),
        (_wrapper, "define_kernel", _on_kernel),
        (_wrapper, "generate_kernel_call", _on_kernel_call),
    ]
    early = [op for op in _all_decompositions if any(key in op.py_kernels for key in _DISPATCH_KEYS)]
    with ExitStack() as stack:
        # A cache hit would skip the passes.
        stack.enter_context(_config.patch(fx_graph_cache=False, fx_graph_remote_cache=False))
        stack.enter_context(_aot_config.patch(enable_autograd_cache=False))
        for owner, name, hook in hooks:
            stack.enter_context(patch.object(owner, name, _wrapped(getattr(owner, name), hook, recorder)))
        stack.callback(_forget_dispatch, early)
        for op in (op for op in early if isinstance(op, _ops.OpOverload)):
            hook = partial(_on_early_decomposition, op)
            own = {
                key: _wrapped(f, hook, recorder) for key, f in op.py_kernels.items() if key in _DISPATCH_KEYS
            }
            stack.enter_context(patch.dict(op.py_kernels, own))
        _forget_dispatch(early)
        yield


def _wrapped(original: Function, hook: Function, recorder: Recorder) -> Function:
    return wraps(original)(lambda *args, **kwargs: hook(recorder, original, *args, **kwargs))


def _on_graph(recorder: Recorder, original: Function, own: Any, module: Any, inputs: Any, **kw: Any) -> Any:
    return recorder.compile(module, inputs, own.config, lambda: original(own, module, inputs, **kw))


def _on_phase(phase: str, recorder: Recorder, original: Function, module: Any, *args: Any, **kw: Any) -> Any:
    return recorder.run_phase(phase, module, lambda: original(module, *args, **kw))


def _on_pass(recorder: Recorder, original: Function, observer: Any, function: Any) -> Any:
    rule = Rule(observer.passname, "pass", (function,), _PASS.format(name=observer.passname))
    return recorder.run_pass(rule, observer.gm, lambda: original(observer, function))


def _on_pattern(recorder: Recorder, original: Function, entry: Any, match: Any, graph: Any, node: Any) -> Any:
    apply = partial(original, entry, match, graph, node)
    return recorder.run_pattern(_pattern_rule(entry), graph, list(match.nodes), apply)


def _on_early_decomposition(op: Any, recorder: Recorder, original: Function, /, *args: Any, **kw: Any) -> Any:
    """The dispatcher runs these above autograd, so the graph keeps no trace of them."""
    if (meta := _traceback.get_current_meta()).get("from_node"):
        recorder.note_decomposition(meta, _op_rule(DECOMPOSITION, op, original))
    return original(*args, **kw)


def _on_nested_regions(recorder: Recorder, original: Function, *args: Any, **kw: Any) -> Any:
    """Each is partitioned as if it were a whole graph. We see the result, as a part of the decomposition."""
    with recorder.paused():
        return original(*args, **kw)


def _on_partition(recorder: Recorder, original: Function, *args: Any, **kw: Any) -> Any:
    forward, backward = original(*args, **kw)
    recorder.note_partition(forward, backward, kw["num_fwd_outputs"])
    return forward, backward


def _on_codegen(recorder: Recorder, original: Function, module: Any, *args: Any, **kw: Any) -> Any:
    with recorder.lowering(module, bool(kw.get("is_backward"))) as switchable:
        result = original(module, *args, **kw)
    if hasattr(result, "current_callable"):
        result.current_callable = switchable(result.current_callable)
        return result
    return wraps(result)(switchable(result))  # no op is left, and so no code was generated


def _on_scheduled(recorder: Recorder, original: Function, node: Any) -> Any:
    if node.is_extern():
        own = [node.node.origin_node] if node.node.origin_node else node.node.origins
        own = [x for x in own if isinstance(x.target, _ops.HigherOrderOperator)] or own  # not its operands
        recorder.note_scheduled((x for x in own if not getattr(x.target, "is_view", False)), True)
    elif node.node is not None:
        recorder.note_scheduled(node.node.origins, False)
    return original(node)


def _on_kernel(recorder: Recorder, original: Function, own: Any, *args: Any, **kw: Any) -> Any:
    given = inspect.signature(original).bind(own, *args, **kw).arguments
    recorder.kernel_code[given["kernel_name"]] = str(given["kernel_body"])
    return original(own, *args, **kw)


def _on_kernel_call(recorder: Recorder, original: Function, own: Any, *args: Any, **kw: Any) -> Any:
    recorder.note_kernel(args[0] if args else kw["kernel_name"])
    return original(own, *args, **kw)


def failed_lowering(error: BaseException) -> str:
    """The rule, if there is one. A LoweringException names its op only in its text."""
    found = re.search(r"LoweringException.*?target: (\w+\.\w+)", f"{type(error).__name__} {error}", re.DOTALL)
    return f"{found[1]}:{LOWERING}" if found else ""


def argument_names(target: Any) -> list[str]:
    return [each.name for each in target._schema.arguments] if isinstance(target, _ops.OpOverload) else []


def source_of(placeholder: Any) -> str:
    """The expression from which Dynamo takes an input, such as L['self']._parameters['bias']."""
    name = getattr(getattr(placeholder, "_dynamo_source", None), "name", "")
    return str(name() if callable(name) else name)


# For writing graphs as scripts

OPEN_SIZES = """\
def with_open_sizes(tensor, axes):
    torch._dynamo.maybe_mark_dynamic(tensor, axes)
    return tensor
"""
OPEN_INTEGER = "from torch.fx.experimental.sym_node import DynamicInt\n"


def public_form(target: Any) -> Any:
    """What a user would call in the place of an op that only Dynamo makes."""
    is_checkpoint = getattr(target, "__name__", "") == "tag_activation_checkpoint"
    return importlib.import_module("torch.utils.checkpoint").checkpoint if is_checkpoint else target


def namespace_of(target: Any) -> str | None:
    """None for a plain function, and for the ops with nested graphs that may be called as one."""
    if isinstance(target, _ops.HigherOrderOperator):
        return None if target.name() in ("cond", "while_loop") else "higher_order"
    if isinstance(target, _ops.OpOverload | _ops.OpOverloadPacket):
        return str(target).partition(".")[0]
    return None


def has_recomputation_policy(module: Any) -> bool:
    return "_checkpoint_context_fn" in module.meta


def can_be_returned(example: Any) -> bool:
    """Whether it is a tensor, and not one that exists only inside a transform such as vmap."""
    return isinstance(example, torch.Tensor) and not torch._C._functorch.is_functorch_wrapped_tensor(example)


def was_written_to(example: Any) -> bool:
    return bool(example._version)


def size_hint(size: Any) -> int:
    """`int` would add a guard on a symbolic size."""
    return size if type(size) is int else int(size.node.hint)
