"""Writes reference.md from the registries. `make docs` runs it, and a test holds the page to it."""

from pathlib import Path

from passlens.cli.listings import rows
from passlens.loading.plugins import load_plugins

INTRO = """# Reference

`make docs` writes this page from the registries. `passlens list TOPIC` prints the same,
with a plug-in's additions.
"""
NOTES = {
    "passes": "In their order. [Passes and rules](internals/passes.md) says how each decides.",
    "ops": "The [native ops](reference/models.md#running). `?` is optional, and `…` any number. "
    "Attributes follow the `;`.",
}
COLUMNS = {
    "passes": ("name", "summary"),
    "rules": ("name", "pass", "summary"),
    "devices": ("name", "summary"),
    "samples": ("name", "summary"),
    "lessons": ("title", "summary"),
    "bugs": ("title", "summary"),
    "ops": ("name", "schema", "kernels"),
}


def section(topic):
    found = [row for row in rows(topic, load_plugins(()), ()) if row.get("tier", "native") == "native"]
    columns = COLUMNS[topic]
    lines = [line(map(str.capitalize, columns)), "|---" * len(columns) + "|"]
    lines += [line(cell(column, row[column]) for column in columns) for row in found]
    return "\n\n".join(filter(None, [f"## {topic.capitalize()}", NOTES.get(topic), "\n".join(lines)]))


def cell(column, text):
    return f"`{text}`" if column == "name" else text.replace("|", "\\|").replace("*", "\\*")


def line(cells):
    return f"| {' | '.join(cells)} |"


def page():
    return INTRO + "".join(f"\n{section(topic)}\n" for topic in COLUMNS)


if __name__ == "__main__":
    Path(__file__).with_suffix(".md").write_text(page(), encoding="utf-8")
