"""Python or C++ source, highlighted, with line numbers."""

from functools import lru_cache

from dash import html
from pygments.lexers.c_cpp import CppLexer
from pygments.lexers.python import PythonLexer
from pygments.token import Token, is_token_subtype

_KINDS = {
    Token.Comment: "comment",
    Token.String.Doc: "comment",
    Token.String: "string",
    Token.Keyword: "keyword",
    Token.Operator.Word: "keyword",
    Token.Name.Decorator: "keyword",
    Token.Number: "number",
    Token.Name.Function: "defined",
    Token.Name.Class: "defined",
}

MOST_LINES = 400

TokenRun = tuple[str, str]  # a kind, and text of that kind


def code(text: str, first_line: int = 1) -> html.Div:
    """Long lines wrap under their own start. The style sheet numbers them."""
    lines = []
    for line, runs in zip(text.split("\n"), _runs(text), strict=False):
        parts = [html.Span(words, className=f"token-{kind}") if kind else words for kind, words in runs]
        lines.append(html.Div(parts, style={"--indent": f"{len(line) - len(line.lstrip())}ch"}))
    return html.Div(lines, className="code", style={"counterReset": f"line {first_line - 1}"})


def long_code(text: str, first_line: int = 1) -> html.Div:
    """Only the start of a generated kernel, which may have thousands of lines."""
    lines = text.split("\n")
    rest = (
        html.P(f"and {len(lines) - MOST_LINES:,} more lines", className="muted")
        if lines[MOST_LINES:]
        else None
    )
    return html.Div([code("\n".join(lines[:MOST_LINES]), first_line), rest])


@lru_cache(256)
def _runs(text: str) -> list[list[TokenRun]]:
    """For each line, its runs of like tokens, as a component for each token would be slow to draw."""
    lines: list[list[TokenRun]] = [[]]
    lexer = CppLexer if text.lstrip().startswith("#include") else PythonLexer
    for token, value in lexer(stripnl=False).get_tokens(text):
        kind = next((kind for known, kind in _KINDS.items() if is_token_subtype(token, known)), "")
        for index, words in enumerate(value.split("\n")):
            if index:
                lines.append([])
            runs = lines[-1]
            if runs and (runs[-1][0] == kind or not words.strip()):
                runs[-1] = runs[-1][0], runs[-1][1] + words
            else:
                runs.append((kind, words))
    return lines[:-1]  # the lexer ends the text with a line break
