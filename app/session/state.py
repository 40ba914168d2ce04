"""All that a panel is drawn from: a compilation, and a view of it."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

from compiler_core.ir import Node

from ..drawing.labels import is_kernel
from ..drawing.outline import key_of
from ..drawing.theme import colours
from ..driver.compilation import Compilation
from .positions import TracePosition, TracePositions
from .sessions import RestartedError, Session, Sessions
from .view import View


class NotReadyError(Exception):
    """The step in view has not been compiled."""


@dataclass(frozen=True)
class Page:
    sessions: Sessions
    session: Session
    view: View
    fixed: TracePosition | None = None  # takes the place of the position that the view names

    @staticmethod
    def of(sessions: Sessions, data: object) -> Page:
        view = View.of(data)
        if view.server and view.server != sessions.run:
            raise RestartedError
        return Page(sessions, sessions[view.model], view)

    @property
    def compilation(self) -> Compilation:
        return self.session.compilation

    @property
    def positions(self) -> TracePositions:
        return self.session.positions

    @property
    def colours(self) -> dict[str, str]:
        return colours(self.view.theme)

    @cached_property
    def position(self) -> TracePosition:
        """Raises `NotReadyError`, for which the shell shows that the step is still being compiled.

        Its `before` is the step that the reader compares with, if that is an earlier one.
        """
        if self.fixed:
            return self.fixed
        return self.span if self.view.since and not self._is_other_later else self._own

    @cached_property
    def other(self) -> TracePosition:
        """The position that the one in view is compared with."""
        own = self._own
        if chosen := self.view.since and self.positions.at(self.view.since):
            return chosen
        if own.number > 1:
            return self.positions.at(own.step.name, own.number - 1) or own
        return self.positions.steps[max(own.step_index - 1, 0)]

    @cached_property
    def span(self) -> TracePosition:
        """From the earlier of the two to the later, as if all between them were one step."""
        if not self.view.since or self.view.since != self.other.step.name:
            return self._own
        earlier, later = (self._own, self.other) if self._is_other_later else (self.other, self._own)
        return self.session.span(earlier, later)

    @property
    def _is_other_later(self) -> bool:
        own = self._own
        return self.view.since == self.other.step.name and self.other.step_index > own.step_index - bool(
            own.number
        )

    @cached_property
    def _own(self) -> TracePosition:
        position = self.positions.at(self.view.step, self.view.rewrite)
        if position is None:
            raise NotReadyError
        return position

    @cached_property
    def selected(self) -> Node | None:
        """The selected node in the step in view."""
        return self.selected_at(self.position)

    @cached_property
    def selected_itself(self) -> Node | None:
        """As `selected`, but a node inside a closed kernel stands for itself."""
        return self.positions.find(self.view.node, self.position)

    def selected_at(self, position: TracePosition) -> Node | None:
        """A fused kernel stands for the nodes in it, until it is opened."""
        node = self.positions.find(self.view.node, position)
        owner = node and position.after.index.owner(node)
        if owner and is_kernel(owner, self.compilation.registry) and key_of(owner) not in self.view.opened:
            return owner
        return node
