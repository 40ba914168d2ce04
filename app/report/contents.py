"""What a report holds: each step's pictures, nodes and changes, and the tabs that hold for all steps."""

from dataclasses import replace
from typing import Any

from compiler_core.support.errors import PasslensError

from ..panels.base import Children, Tab
from ..panels.memory import tab as memory
from ..panels.memory.arena_run import RUN
from ..panels.passes import changes, problems
from ..panels.shell import caption, steps
from ..panels.timeline import tab as timeline
from ..panels.triage import verdict
from ..panels.triage.jobs import triage_of
from ..panels.widgets.elements import empty, sentence
from ..session.state import NotReadyError, Page
from ..session.view import View
from .nodes import NodeWriter
from .pictures import pictures_of
from .serialization import Json, Pool, first_table, offline, serialize

TABS = (problems.TAB, timeline.TAB, memory.TAB)
THEMES = ("light", "dark")
LIVE_ONLY = ({"memory": RUN},)  # it runs the model, and shows its values
MOST_VARIANTS = 20  # of one tab


def contents_of(shared: Page) -> Json:
    """Numbers stand for the values in "pool"."""
    view, pool = shared.view, Pool()
    first = replace(shared, view=View(model=view.model, colour=view.colour, client=view.client))
    writer = NodeWriter(pool)
    pages = [_with(first, step=step.name) for step in shared.compilation.steps]
    if not pages:
        raise PasslensError("there is nothing to report, as no step has been compiled")
    entries = [_step(page, page.view.step, pool, writer) for page in pages]
    start = {"step": view.step, "node": view.node, "inside": view.inside, "tab": view.tab}
    if shared.position.number or view.since:  # that one view is added as a step of its own
        page = _with(first, step=view.step, rewrite=view.rewrite, since=view.since)
        start["step"] = f"{view.step} (shared)"
        entry = _step(page, start["step"], pool, writer) | {"successors": {}, "predecessors": {}}
        entries.insert(shared.position.step_index, entry)
    triaged = triage_of(shared).report
    return {
        "about": _about(first),
        "start": start,
        "verdict": serialize(verdict.line(shared, triaged) if triaged else None),
        "steps": entries,
        "tabs": [_tab(tab, pages[-1], pool) for tab in TABS if tab.can_fill(shared.compilation)],
        "hasErrors": any(each.is_error for each in shared.compilation.diagnostics),
        "pool": pool.texts,
    }


def _with(page: Page, **fields: Any) -> Page:
    return Page(page.sessions, page.session, replace(page.view, **fields))


def _about(page: Page) -> list[str]:
    compilation, settings = page.compilation, page.compilation.settings
    off = f"without {', '.join(compilation.switched_off)}" if compilation.switched_off else ""
    if compilation.is_external:
        return list(filter(None, [settings.with_ or "another compiler’s steps", off]))
    return list(filter(None, [compilation.target.name, compilation.context.options.precision, off]))


def _step(page: Page, name: str, pool: Pool, writer: NodeWriter) -> Json:
    position, earlier = page.position, page.positions.steps[max(page.position.step_index - 1, 0)]
    heirs = {node.name: position.heir_of(node) for node in position.diff.removed.values()}
    sources = {node.name: earlier.counterpart(node, position) for node in position.diff.added.values()}
    table = serialize(changes.draw(page))
    return {
        "name": name,
        "caption": serialize(caption.draw(page)),
        "list": pool.add(serialize(steps.draw(page))),
        "changes": pool.add(first_table(table) or serialize(empty(changes.why_empty(page.position)))),
        "pictures": {key: pool.add(picture) for key, picture in pictures_of(page)},
        "nodes": pool.add(writer.nodes_of(page)),
        "successors": {name: heir.name if heir else "" for name, heir in heirs.items()},
        "predecessors": {name: source.name if source else "" for name, source in sources.items()},
    }


def _tab(tab: Tab, page: Page, pool: Pool) -> Json:
    """Each choice that the tab's buttons lead to is a variant, which is drawn in both themes."""
    found: list[dict[str, str]] = [{}]
    variants = []
    for choices in found:

        def goal(changes: dict[str, Any], choices: dict[str, str] = choices) -> dict[str, Any] | None:
            if changes.keys() != {"choices"}:
                return offline(changes)
            if changes["choices"] in LIVE_ONLY:
                return None
            wanted = choices | changes["choices"]
            if wanted not in found and len(found) < MOST_VARIANTS:
                found.append(wanted)
            return {"variant": found.index(wanted)} if wanted in found else None

        pages = {theme: _with(page, theme=theme, choices=choices) for theme in THEMES}
        variants.append(
            {theme: pool.add(serialize(_drawn(tab, each), goal)) for theme, each in pages.items()}
        )
    return {
        "name": tab.name,
        "title": tab.title,
        "count": tab.count and tab.count(page),
        "variants": variants,
    }


def _drawn(tab: Tab, page: Page) -> Children:
    try:
        return tab.draw(page)
    except NotReadyError:
        return empty(page.session.stopped)
    except PasslensError as error:
        return empty(sentence(str(error)))
