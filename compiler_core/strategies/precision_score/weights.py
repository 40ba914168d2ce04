"""How much each of the score's four terms counts."""

import math
import re
from collections.abc import Mapping
from typing import NamedTuple

from compiler_core.support.errors import PasslensError
from compiler_core.support.text_files import did_you_mean

EXAMPLE = "speed:0.4,accuracy:0.3,headroom:0.2,hardware:0.1"


class ScoreWeights(NamedTuple):
    """As they were given. Only their proportions matter."""

    speed: float = 0.4
    accuracy: float = 0.3
    headroom: float = 0.2
    hardware: float = 0.1

    @property
    def shares(self) -> "ScoreWeights":
        return ScoreWeights(*(each / sum(self) for each in self))

    def __str__(self) -> str:
        return ",".join(f"{name}:{weight:.12g}" for name, weight in zip(TERMS, self, strict=True))


TERMS = ScoreWeights._fields


def read_score_weights(given: str | Mapping[str, float] | None) -> ScoreWeights:
    """Reads "speed:0.6,accuracy:0.1", or four numbers in order. A term that is left out keeps its weight."""
    if given is not None and not isinstance(given, str | Mapping):
        raise PasslensError(f'the score weights are a dict, or text such as "{EXAMPLE}", not {given!r}')
    pairs = _pairs(given) if isinstance(given, str) else list((given or {}).items())
    found: dict[str, float] = {}
    for name, value in pairs:
        if name not in TERMS:
            hint = did_you_mean(str(name), TERMS) or f"; its terms are {', '.join(TERMS)}"
            raise PasslensError(f"the score has no term {name!r}{hint}")
        if name in found:
            raise PasslensError(f"the weight of {name} is given twice")
        found[name] = _number(name, value)
    weights = ScoreWeights(**found)
    if not 0 < sum(weights) < math.inf:
        raise PasslensError("the score weights must add up to a number above 0")
    return weights


def _pairs(text: str) -> list[tuple[str, str]]:
    words = [word for word in re.split(r"[,;\s]+", re.sub(r"\s*[:=]\s*", ":", text.lower())) if word]
    if all(word.count(":") == 1 for word in words):
        return [(word.partition(":")[0], word.partition(":")[2]) for word in words]
    if len(words) == len(TERMS) and not any(":" in word for word in words):
        return list(zip(TERMS, words, strict=True))
    raise PasslensError(f'cannot read the score weights {text!r}; write them as "{EXAMPLE}"')


def _number(name: str, value: str | float) -> float:
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        number = math.nan
    if not 0 <= number < math.inf:
        raise PasslensError(f"the weight of {name} must be a number of at least 0, not {value!r}")
    return number
