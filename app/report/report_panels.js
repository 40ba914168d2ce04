// Shows serialized panels (serialization.py): elements, figures and tables. All text goes in as text.

import { closest, make, queryAll } from "../../assets/lib/dom.js";
import { plotsIn } from "../../assets/lib/plotly_internals.js";
import { loadPlotly } from "./unpacking.js";

const MOST_ROWS = 1000; // drawn at once; the filter finds the rest

/** @type {string[]} */
let selection = [];

/**
 * @param {string} tag
 * @param {string} className
 * @param {Part} children
 * @param {Partial<ReportView> | null} [goal]
 * @returns {ElementPart}
 */
export function element(tag, className, children, goal = null) {
  return { tag, children, attributes: { className, ...(goal && { "data-view": JSON.stringify(goal) }) } };
}

/** @param {Element} parent @param {Part} panel @param {UpdateReport} [update] */
export function fill(parent, panel, update = undefined) {
  for (const old of plotsIn(parent)) window.Plotly.purge(old);
  parent.replaceChildren(...built(panel, update));
}

/** @param {string[]} [names] */
export function markRows(names = selection) {
  selection = names.filter(Boolean);
  for (const row of queryAll("tr[data-name]"))
    row.classList.toggle("selected-row", selection.includes(row.dataset.name ?? ""));
}

/** @param {Part} part @param {UpdateReport} [update] @returns {(string | HTMLElement)[]} */
function built(part, update = undefined) {
  if (Array.isArray(part)) return part.flatMap((each) => built(each, update));
  if (typeof part !== "object") return [String(part)];
  if ("rows" in part) return [table(part)];
  const made = document.createElement("tag" in part ? part.tag : "div");
  const { className = "", style = {}, ...others } = part.attributes;
  made.className = className;
  for (const [name, value] of Object.entries(others)) made.setAttribute(name, String(value));
  for (const [name, value] of Object.entries(style))
    made.style.setProperty(
      name.replace(/[A-Z]/g, "-$&").toLowerCase(),
      /(height|width)$/i.test(name) && Number.isFinite(value) ? `${value}px` : String(value),
    );
  if ("figure" in part) plot(made, part, update);
  else made.append(...built(part.children, update));
  return [made];
}

/** @param {HTMLElement} box @param {FigurePart} part @param {UpdateReport | undefined} update */
async function plot(box, { figure, config }, update) {
  const { data, layout } = structuredClone(figure);
  const drawn = await (await loadPlotly()).newPlot(box, data, layout, { ...config, responsive: true });
  drawn.on("plotly_click", ({ points }) => {
    const target = [points[0].customdata].flat()[0];
    if (target) update?.({ node: typeof target === "object" ? (target.node ?? "") : target });
  });
}

/** @param {TablePart} part */
function table({ rows, columns }) {
  const order = { field: "", sign: 1 };
  const body = make("table.table");
  const filter = make("input.table-filter", { placeholder: "Filter", oninput: draw });
  body.onclick = (event) => {
    const field = closest(event, "th")?.dataset.field;
    if (!field) return;
    Object.assign(order, { field, sign: order.field === field ? -order.sign : 1 });
    draw();
  };

  function draw() {
    const words = filter.value.toLowerCase();
    const found = rows.filter((row) =>
      columns.some(({ field }) =>
        String(row[field] ?? "")
          .toLowerCase()
          .includes(words),
      ),
    );
    const { field, sign } = order;
    if (field) found.sort((a, b) => sign * compare(a[field], b[field]));
    const lines = found.slice(0, MOST_ROWS).map((row) => rowOf(row, columns));
    const rest =
      found.length > MOST_ROWS
        ? element("caption", "muted", `The first ${MOST_ROWS} of ${found.length} rows`)
        : [];
    const head = element(
      "tr",
      "",
      columns.map((column) => headOf(column, order)),
    );
    body.replaceChildren(...built([rest, element("thead", "", head), element("tbody", "", lines)]));
    markRows();
  }
  draw();
  return make("div.table-box", {}, body, filter);
}

/** @param {string | number | undefined} a @param {string | number | undefined} b */
function compare(a, b) {
  if (a === undefined || b === undefined) return 0;
  return Number(a > b) - Number(a < b);
}

/** @param {Column} column @param {{field: string, sign: number}} order @returns {ElementPart} */
function headOf({ field, headerName, width }, order) {
  const sorted = order.field === field && { "aria-sort": order.sign > 0 ? "ascending" : "descending" };
  return {
    tag: "th",
    children: headerName ?? field,
    attributes: { "data-field": field, style: { width }, ...sorted },
  };
}

/** @param {TableRow} row @param {Column[]} columns */
function rowOf(row, columns) {
  /** @param {Column} column @returns {ElementPart} */
  const cell = ({ field, cellClass }) => {
    const value = row[field] ?? "";
    const text = typeof value === "number" ? value.toLocaleString("en", { maximumFractionDigits: 2 }) : value;
    const className = typeof cellClass === "object" ? `${row.severity ?? value} marked` : (cellClass ?? "");
    return { tag: "td", children: text, attributes: { className, title: text } };
  };
  const goal = { ...(row.node && { node: row.node }), ...(row.view?.step && { step: row.view.step }) };
  const line = element("tr", "", columns.map(cell), goal);
  line.attributes["data-name"] = row.node ?? "";
  return line;
}
