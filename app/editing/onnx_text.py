"""Tokenises ONNX text to find the line of each name, as ONNX's parser keeps no positions."""

import re
from collections.abc import Container, Iterator
from typing import NamedTuple

from compiler_core.ir import INPUT, OUTPUT, Graph
from compiler_core.onnx.syntax_errors import TOKEN
from compiler_core.support.errors import MalformedModelError, PasslensError, RedefinedTensorError

from .kept_weights import KEPT

DEEPEST = 100  # the parser recurses, and would overflow its stack
_OPENING, _CLOSING = set("([{<"), set(")]}>")


class TextError(PasslensError):
    """A mistake in the editor's text. `problem` is the message without the place, which the editor marks."""

    def __init__(self, message: str, line: int | None, problem: str = "") -> None:
        super().__init__(message)
        self.line, self.problem = line, problem or message


def syntax_error(message: str) -> TextError:
    """ONNX's parser gives the place of a syntax error only inside its message."""
    found = re.search(r"line (\d+), column \d+: (.*?)(, in `|$)", message)
    return TextError(message, int(found[1]), found[2]) if found else TextError(message, None)


class Token(NamedTuple):
    text: str
    start: int
    line: int
    around: str  # the brackets that are open, outermost first

    @property
    def name(self) -> str:
        return re.sub(r"\\(.)", r"\1", self.text[1:-1]) if self.text.startswith('"') else self.text


def tokens(text: str) -> Iterator[Token]:
    line, at, around = 1, 0, ""
    for found in TOKEN.finditer(text):
        line, at, word = line + text.count("\n", at, found.start()), found.start(), found[0]
        around = around[:-1] if word in _CLOSING else around
        if not word.startswith("#"):
            yield Token(word, at, line, around)
        around += word if word in _OPENING else ""
        if len(around) > DEEPEST:
            problem = f"brackets are nested over {DEEPEST} deep"
            raise TextError(f"the text, line {line}: {problem}", line, problem)


class Lines:
    """The line of each label, of each tensor's definition, and of each name's first mention."""

    def __init__(self, text: str) -> None:
        self.labels: dict[str, int] = {}
        self.results: dict[str, list[int]] = {}
        self.mentions: dict[str, int] = {}
        found = list(tokens(text))
        for index, token in enumerate(found):
            self.mentions.setdefault(token.name, token.line)
            if not token.around.endswith("{"):
                continue
            if token.text == "[" and index + 1 < len(found):
                self.labels.setdefault(found[index + 1].name, token.line)
            for result in _results_before(found, index) if token.text == "=" else ():
                self.results.setdefault(result.name, []).append(result.line)

    def of_nodes(self, graph: Graph) -> dict[str, int]:
        lines = {}
        for node in graph.walk():
            names = [node.attrs["name"]] if node.op in (INPUT, OUTPUT) else node.tensor_names
            places = [self.labels.get(node.name)] if node.is_operator else []
            places += [self.results[x][0] for x in names if x in self.results and node.op != OUTPUT]
            places += [self.mentions.get(name) for name in names]
            if line := next(filter(None, places), None):
                lines[node.name] = line
        return lines

    def of_error(self, error: PasslensError) -> int | None:
        """The line of the tensor or node that an error of the importer names."""
        names = error.names if isinstance(error, MalformedModelError) else ()
        if isinstance(error, RedefinedTensorError) and names[0] in self.results:
            return self.results[names[0]][-1]
        return next(filter(None, (self.labels.get(x) or self.mentions.get(x) for x in names if x)), None)


def _results_before(found: list[Token], equals: int) -> Iterator[Token]:
    for index in range(equals - 1, 0, -2):
        yield found[index]
        if found[index - 1].text != ",":
            return


def without_numbers(text: str, kept: Container[str]) -> str:
    """A file's own text, comments and all, with the numbers of the graph's kept weights left out."""
    found = [each for each in tokens(text) if each.around == "<"]
    pieces, at = [], 0
    for name, equals, opening, closing in zip(found, found[1:], found[2:], found[3:], strict=False):
        if (equals.text, opening.text, closing.text) == ("=", "{", "}") and name.name in kept:
            quoted = name.text if name.text.startswith('"') else f'"{name.text}"'
            pieces += [text[at : opening.start], f'["{KEPT}": {quoted}]']
            at = closing.start + 1
    return "".join([*pieces, text[at:]])


def readable_back(printed: str) -> str:
    """In an attribute, ONNX's printer leaves out the `=` by which its parser tells a tensor from a type."""
    return re.sub(rf'(?<!= )(?=\["{KEPT}": )', " = ", printed)


def one_entry_a_line(text: str) -> str:
    """ONNX's printer puts all the weights of a graph on one line."""
    pieces, at, is_in_graph = [], 0, False
    for token in tokens(text):
        is_in_graph = token.text == "=>" or is_in_graph
        if is_in_graph and (token.text, token.around) in (("<", ""), (",", "<"), (">", "")):
            before = text[at : token.start].strip(" ")
            pieces += [before, "\n>" if token.text == ">" else f"{token.text}\n   "]
            at = token.start + 1
    return "".join([*pieces, text[at:]]).replace("=  {", "= {")
