// Keeps the tables on the one selection, and passes a click in a table or a figure on to the view.

import { onScene, whenIdle } from "../canvas/canvas.js";
import { setProps } from "../lib/dash.js";
import { closest } from "../lib/dom.js";
import { update, view } from "../state/view.js";
import { filterTable } from "./tables.js";

/** @type {Set<Grid>} */
const grids = new Set();
let selectedName = "";
let shownSelection = "";

export function startTables() {
  addEventListener("input", (event) => closest(event, ".table-filter") && grids.forEach(filterTable));
  onScene((scene) => {
    selectedName = scene.selectedName;
    whenIdle(showSelections);
  });
}

/** @param {{data: Row, event?: Event}} click */
export function followRow({ data, event }) {
  if (event?.type === "keydown" && /** @type {KeyboardEvent} */ (event).key !== "Enter") return;
  if (data.dialog) setProps(data.dialog, { opened: true });
  update({ ...(data.node && { node: data.node }), ...data.view });
}

/** @param {PlotClick | null} click */
export function followPoint(click) {
  const target = [click?.points[0]?.customdata].flat()[0];
  if (target) update(typeof target === "object" ? target : { node: target });
}

/**
 * A table asks this of each row that it draws, which is also how we learn of the table.
 * @param {{api: Grid, data?: Row}} row
 */
export function isSelected({ api, data }) {
  if (!grids.has(api)) {
    grids.add(api);
    api.addEventListener("rowDataUpdated", () => setTimeout(scrollToSelection, 0, api));
    setTimeout(filterTable, 0, api);
    setTimeout(scrollToSelection, 0, api);
  }
  return Boolean(data?.node && [view.node, selectedName].includes(data.node));
}

function showSelections() {
  const selection = JSON.stringify([view.node, selectedName]);
  if (selection === shownSelection) return;
  shownSelection = selection;
  for (const api of grids) if (api.isDestroyed()) grids.delete(api);
  for (const api of grids) {
    markRows(api);
    scrollToSelection(api);
  }
}

/**
 * Drawing the rows again takes the focus from a cell, so it is given back.
 * @param {Grid} api
 */
function markRows(api) {
  const cell = document.activeElement?.closest(".ag-cell") && api.getFocusedCell();
  api.redrawRows();
  if (cell) api.setFocusedCell(cell.rowIndex, cell.column);
}

/**
 * It stays where it is if a selected row is in view, as after a click on one.
 * @param {Grid} api
 */
function scrollToSelection(api) {
  if (api.isDestroyed()) return;
  /** @type {import("ag-grid-community").IRowNode<Row>[]} */
  const rows = [];
  api.forEachNodeAfterFilterAndSort((row) => isSelected({ api, data: row.data }) && rows.push(row));
  const { top, bottom } = api.getVerticalPixelRange();
  const isInView = rows.some(
    ({ rowTop, rowHeight }) => (rowTop ?? 0) + (rowHeight ?? 0) > top && (rowTop ?? 0) < bottom,
  );
  if (rows.length && !isInView) api.ensureNodeVisible(rows[0], "middle");
}
