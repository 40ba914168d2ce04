"""Tables that sort, filter and follow the selection, and the columns that several of them have."""

from collections.abc import Mapping, Sequence
from typing import Any

import dash_ag_grid as dag
import dash_mantine_components as dmc
from dash import html

from ...session.requests import Json
from ..base import Children

MOST_ROWS = 10_000


def grid(
    id: str,
    rows: Sequence[Mapping[str, Any]],
    columns: Sequence[Mapping[str, Any]],
    row_classes: Mapping[str, str] | None = None,
    **options: Any,
) -> dag.AgGrid:
    """A table that sorts and filters. A click or Enter on a row picks its "node", and goes to its "view"."""
    return dag.AgGrid(
        id=id,
        rowData=list(rows),
        columnDefs=list(columns),
        defaultColDef={"sortable": True, "filter": True, "resizable": True},
        dashGridOptions={
            "rowHeight": 26,
            "headerHeight": 28,
            "animateRows": False,
            "enableCellTextSelection": True,
            "tooltipShowDelay": 400,
            **options,
        },
        eventListeners={"rowClicked": ["followRow(params)"], "cellKeyDown": ["followRow(params)"]},
        rowClassRules={"selected-row": "isSelected(params)", **(row_classes or {})},
        className="grid",
        style={"height": "100%"},
    )


def with_bar(name: str, bar: Sequence[Children], body: Children) -> html.Div:
    """A table under a line of controls, which ends in a field that filters on all columns."""
    label: Any = {"aria-label": "Filter the rows", "autoComplete": "off", "spellCheck": False}
    field = dmc.TextInput(
        id=f"{name}-filter", placeholder="Filter", size="xs", className="table-filter", inputProps=label
    )
    return html.Div([html.Div([*bar, field], className="bar"), body], className="with-bar")


def number(field: str, title: str, width: int, format: str = ",.1f") -> Json:
    """A column of numbers, which sort as such, the largest first."""
    shown = f"params.value == null ? '' : d3.format('{format}')(params.value)"
    return {"field": field, "headerName": title, "width": width, "type": "rightAligned", "filter": False} | {
        "valueFormatter": {"function": shown},
        "sortingOrder": ["desc", "asc", None],
        "cellDataType": "number",
    }


def names(title: str) -> Json:
    """A column that shows each row's "brief", and sorts and filters by its whole "name"."""
    return {
        "field": "name",
        "headerName": title,
        "flex": 4,
        "minWidth": 100,
        "valueFormatter": {"function": "params.data.brief"},
        "tooltipField": "name",
    }
