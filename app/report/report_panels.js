// Shows frozen panels (freezing.py): elements, figures and tables. All text goes in as text.

import { loadPlotly } from "./unpacking.js";

const MOST_ROWS = 1000; // drawn at once; the filter finds the rest

let selection = [];

export function element(tag, className, children, goal = null) {
  return { tag, children, attributes: { className, ...(goal && { "data-view": JSON.stringify(goal) }) } };
}

export function fill(parent, panel, update) {
  for (const old of parent.querySelectorAll(".js-plotly-plot")) window.Plotly.purge(old);
  parent.replaceChildren(...built(panel, update));
}

export function markRows(names = selection) {
  selection = names.filter(Boolean);
  for (const row of document.querySelectorAll("tr[data-name]"))
    row.classList.toggle("selected-row", selection.includes(row.dataset.name));
}

function built(part, update) {
  if (Array.isArray(part)) return part.flatMap((each) => built(each, update));
  if (typeof part !== "object") return [String(part)];
  if (part.rows) return [table(part)];
  const made = document.createElement(part.tag ?? "div");
  const { className = "", style = {}, ...others } = part.attributes;
  made.className = className;
  for (const [name, value] of Object.entries(others)) made.setAttribute(name, value);
  for (const [name, value] of Object.entries(style))
    made.style.setProperty(
      name.replace(/[A-Z]/g, "-$&").toLowerCase(),
      /(height|width)$/i.test(name) && Number.isFinite(value) ? `${value}px` : value,
    );
  if (part.figure) plot(made, part, update);
  else made.append(...built(part.children, update));
  return [made];
}

async function plot(box, { figure, config }, update) {
  const { data, layout } = structuredClone(figure);
  await (await loadPlotly()).newPlot(box, data, layout, { ...config, responsive: true });
  box.on("plotly_click", ({ points }) => {
    const target = [points[0].customdata].flat()[0];
    if (target) update({ node: target.node ?? target });
  });
}

function table({ rows, columns }) {
  const order = { field: null, sign: 1 };
  const [box] = built(
    element("div", "table-box", [element("table", "table", []), element("input", "table-filter", [])]),
  );
  const [body, filter] = box.children;
  Object.assign(filter, { placeholder: "Filter", oninput: draw });
  body.onclick = ({ target: { dataset } }) => {
    if (!dataset.field) return;
    Object.assign(order, { field: dataset.field, sign: order.field === dataset.field ? -order.sign : 1 });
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
    if (field) found.sort((a, b) => sign * ((a[field] > b[field]) - (a[field] < b[field])));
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
  return box;
}

function headOf({ field, headerName, width }, order) {
  const sorted = order.field === field && { "aria-sort": order.sign > 0 ? "ascending" : "descending" };
  return {
    tag: "th",
    children: headerName ?? field,
    attributes: { "data-field": field, style: { width }, ...sorted },
  };
}

function rowOf(row, columns) {
  const cell = ({ field, cellClass }) => {
    const value = row[field] ?? "";
    const text = typeof value === "number" ? value.toLocaleString("en", { maximumFractionDigits: 2 }) : value;
    const className = cellClass?.function ? `${row.severity ?? value} marked` : (cellClass ?? "");
    return { tag: "td", children: text, attributes: { className, title: text } };
  };
  const goal = { ...(row.node && { node: row.node }), ...(row.view?.step && { step: row.view.step }) };
  const line = element("tr", "", columns.map(cell), goal);
  line.attributes["data-name"] = row.node ?? "";
  return line;
}
