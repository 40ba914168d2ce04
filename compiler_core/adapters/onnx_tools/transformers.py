"""ONNX Runtime's graph transformers: which it has, and which of them acted, as its log tells."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Sequence
from functools import cache

from compiler_core.support.errors import CancelToken, PasslensError

from ..workers.process import WorkerError, borrowed
from .runtime import RUNTIME, Runtime

# The log names only the transformer that holds these rules, but each can be switched off.
RULES = {
    "Level1_RuleBasedTransformer": """EliminateIdentity EliminateSlice UnsqueezeElimination EliminateDropout
        ExpandElimination CastElimination PreShapeNodeElimination NoopElimination DivMulFusion FuseReluClip
        GemmSumFusion GemmTransposeFusion NotWhereFusion ConvAddFusion ConvMulFusion ConvBNFusion Pad_Fusion
        MatMul_BatchNormalization_Fusion LabelEncoderFusion""",
    "Level2_RuleBasedTransformer": "ClipQuantRewrite ReluQuantRewrite GemmTransposeFusion",
}

_LOG_LINE = re.compile(r"\[[VIW]:onnxruntime")
_STARTED = re.compile(r"Applying graph transformer (\S+) on step")
_ENDED = re.compile(r"GraphTransformer (\S+) modified: (\d) with status: (OK)?")


class TransformerLog:
    """Listens to a worker while it makes one session."""

    def __init__(self) -> None:
        self.ran: list[str] = []
        self.modified: list[str] = []  # once for each time that it changed the graph
        self._running: str | None = None
        self._announces = False  # newer versions also say when a transformer starts

    def __call__(self, line: str) -> bool:
        if started := _STARTED.search(line):
            self._running, self._announces = started[1], True
        elif ended := _ENDED.search(line):
            self.ran.append(ended[1])
            self.modified += [ended[1]] if ended[2] == "1" else []
            self._running = None if ended[3] else ended[1]
        return bool(_LOG_LINE.search(line))

    def running(self, order: Sequence[str]) -> str | None:
        """The transformer that a failure cut short. `order` is that in which they run."""
        if self._running or self._announces or not self.ran or self.ran[-1:] == self.modified[-1:]:
            return self._running
        after = order[order.index(self.ran[-1]) + 1 :] if self.ran[-1] in order else []
        return next(iter(after), None)


@cache
def transformers(runtime: Runtime, level: str, disabled: frozenset[str] = frozenset()) -> tuple[str, ...]:
    """Those that run at this level, in their order."""
    try:
        with borrowed(runtime.interpreter) as worker:
            log = worker.listener = TransformerLog()
            job = {"provider": runtime.provider, "level": level, "disabled": sorted(disabled)}
            worker.call(RUNTIME, "probe", CancelToken(), **job)
    except WorkerError as error:
        raise PasslensError(f"{runtime.name} cannot optimise even the smallest model: it {error}") from None
    return tuple(log.ran)


@cache
def switchable(runtime: Runtime) -> frozenset[str]:
    """ONNX Runtime ignores a name that it does not know, and runs a few transformers whatever it is told."""
    every = frozenset(transformers(runtime, "all"))
    return frozenset(with_rules(every.difference(transformers(runtime, "all", every))))


def with_rules(names: Iterable[str]) -> list[str]:
    return [each for name in names for each in (name, *RULES.get(name, "").split())]


def fired(
    runtime: Runtime, log: TransformerLog, disabled: Collection[str], has_failed: bool
) -> tuple[str, ...]:
    """What acted and can still be switched off. After a failure, what was running comes last."""
    order = [name for name in transformers(runtime, "all") if name not in disabled]
    running = log.running(order) if has_failed else None
    names = [name for name in log.modified if name != running] + ([running] if running else [])
    possible = switchable(runtime).difference(disabled)
    return tuple(name for name in dict.fromkeys(with_rules(names)) if name in possible)
