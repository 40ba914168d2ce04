"""Finds the mistake behind an error of ONNX's text parser, which stops at the first token that cannot follow.

After a missing `)` that token is on the next line, and after an open quote it may be past the end.
"""

import re
from typing import NamedTuple

from onnx import TensorProto

from ..support.text_files import closest

TOKEN = re.compile(r'#[^\n]*|"(?:[^"\\]|\\.)*"|[\w.]+|=>|\S', re.DOTALL)
DTYPES = [name.lower() for name in TensorProto.DataType.keys() if name != "UNDEFINED"]  # noqa: SIM118 (no dict)
SYNONYMS = {"float32": "float", "fp32": "float", "float64": "double", "half": "float16", "fp16": "float16"}


class Mistake(NamedTuple):
    offset: int
    problem: str


def find_mistake(text: str, said: Mistake) -> Mistake:
    tokens = [each for each in TOKEN.finditer(text) if not each[0].startswith("#")]
    before = [each for each in tokens if each.start() < said.offset]
    after = tokens[len(before) :]
    if not before:
        return said
    return (
        _open_quote(text, before, said)
        or _unknown_dtype(text, before, after, said)
        or _left_out(text, before, after, said)
        or said
    )


def _open_quote(text: str, before: list[re.Match[str]], said: Mistake) -> Mistake | None:
    """A string may span lines, so one is suspect only if the parser stumbles where it ends, or at the end."""
    for token in (each for each in before if each[0] == '"' or "\n" in each[0]):
        if "Incomplete string" in said.problem or "\n" not in text[token.end() : said.offset]:
            return Mistake(token.start(), "this quote is not closed")
    return None


def _unknown_dtype(
    text: str, before: list[re.Match[str]], after: list[re.Match[str]], said: Mistake
) -> Mistake | None:
    """The parser takes it for the name of a tensor, or in an attribute of a graph, and stumbles after it."""
    word, openers = before[-1], "(,<=" if "character = not" in said.problem else "(,<"
    if not (after and before[1:] and before[-2][0] in openers and word[0].isidentifier()):
        return None
    meant = SYNONYMS.get(word[0].lower()) or closest(word[0], DTYPES)
    has_shape = after[0][0] == "[" and "\n" not in text[word.end() : after[0].start()]
    if word[0].lower() in DTYPES or not (
        has_shape or (meant and (after[0][0].isidentifier() or after[0][0] == "{"))
    ):
        return None
    hint = f"did you mean {meant}?" if meant else "there are float, float16, double, int64, bool and more"
    return Mistake(word.start(), f"{word[0]} is not a dtype ({hint})")


def _left_out(
    text: str, before: list[re.Match[str]], after: list[re.Match[str]], said: Mistake
) -> Mistake | None:
    last, expected = before[-1], re.search(r"Expected character (\S) not found", said.problem)
    sign = expected[1] if expected else ""
    if "literal" in said.problem and after[1:] and after[1][0] == "[":  # the next weight has begun
        sign = "}"
    if not after and sum((each[0] == "{") - (each[0] == "}") for each in before) > 0 and last[0] in ")}":
        return Mistake(last.end(), "a closing `}` is missing after this")
    if not sign or (sign == "=" and last[0] in "){"):  # then the line itself starts wrongly
        return None
    if after and not re.match(r'[\w"\[<{}(-]', after[0][0]):
        return None
    either = "a comma or " if sign in ")]>}" and last[0] != "," else ""
    return Mistake(last.end(), f"{either}`{sign}` is missing after `{last[0][:40]}`")
