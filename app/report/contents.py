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
from ..panels.widgets.elements import empty, sentence
from ..session.sessions import Session, Sessions
from ..session.state import NotReadyError, Page
from ..session.view import View
from .nodes import NodeWriter
from .pictures import pictures_of
from .serialization import Json, Pool, first_table, offline, serialize

TABS = (problems.TAB, timeline.TAB, memory.TAB)
THEMES = ("light", "dark")
LIVE_ONLY = ({"memory": RUN},)  # it runs the model, and shows its values
MOST_VARIANTS = 20  # of one tab


def contents_of(sessions: Sessions, session: Session) -> Json:
    """Numbers stand for the values in "pool"."""
    first, pool = Page(sessions, session, View(model=session.key)), Pool()
    writer = NodeWriter(pool)
    pages = [_with(first, step=step.name) for step in session.compilation.steps]
    if not pages:
        raise PasslensError("there is nothing to report, as no step has been compiled")
    return {
        "about": _about(first),
        "steps": [_step(page, pool, writer) for page in pages],
        "tabs": [_tab(tab, pages[-1], pool) for tab in TABS],
        "hasErrors": any(each.is_error for each in session.compilation.diagnostics),
        "pool": pool.texts,
    }


def _with(page: Page, **fields: Any) -> Page:
    return Page(page.sessions, page.session, replace(page.view, **fields))


def _about(page: Page) -> list[str]:
    compilation, settings = page.compilation, page.compilation.settings
    if compilation.is_external:
        return [settings.with_ or "another compiler’s steps"]
    off = f"without {', '.join(sorted(settings.disabled))}" if settings.disabled else ""
    return list(filter(None, [compilation.target.name, compilation.context.options.precision, off]))


def _step(page: Page, pool: Pool, writer: NodeWriter) -> Json:
    removals = page.position.diff.removed.values()
    table = serialize(changes.draw(page))
    return {
        "name": page.view.step,
        "caption": serialize(caption.draw(page)),
        "list": pool.add(serialize(steps.draw(page))),
        "changes": pool.add(first_table(table) or serialize(empty(changes.why_empty(page.position)))),
        "pictures": {key: pool.add(picture) for key, picture in pictures_of(page)},
        "nodes": pool.add(writer.nodes_of(page)),
        "successors": {each.node.name: each.successor.name for each in removals if each.successor},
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
