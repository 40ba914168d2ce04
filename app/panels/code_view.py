"""Python source, highlighted, with line numbers."""

from functools import lru_cache

from dash import html
from pygments.lexers.python import PythonLexer
from pygments.token import Token, is_token_subtype

from .base import Children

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

Run = tuple[str, str]  # a kind, and text of that kind


def code(text: str, first_line: int = 1) -> html.Div:
    """One element for each run of like tokens, as a component for each token would be slow to draw."""
    count = len(text.splitlines())
    numbers = "\n".join(str(first_line + index) for index in range(count))
    parts: list[Children] = [
        html.Span(words, className=f"token-{kind}") if kind else words for kind, words in _runs(text)
    ]
    return html.Div([html.Pre(numbers, className="numbers"), html.Pre(parts)], className="code")


@lru_cache(256)
def _runs(text: str) -> list[Run]:
    runs: list[Run] = []
    for token, words in PythonLexer(stripnl=False).get_tokens(text):
        kind = next((kind for known, kind in _KINDS.items() if is_token_subtype(token, known)), "")
        if runs and (runs[-1][0] == kind or words.isspace()):
            runs[-1] = runs[-1][0], runs[-1][1] + words
        else:
            runs.append((kind, words))
    return runs
