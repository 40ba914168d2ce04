// The Layout tab: a tensor on the left, and on the right its memory in each format. Every address comes from
// the compiler's own packing (app/teaching/addresses.py).

import { onScene } from "../../canvas/canvas.js";
import { request } from "../../lib/api.js";
import { button, make, query } from "../../lib/dom.js";
import { onStart, shareChoices } from "../../state/hooks.js";
import { update, view, watch } from "../../state/view.js";
import { drawStrip, drawTensor } from "./cells.js";

/** @type {Record<string, string>} */
const DEFAULTS = { shape: "1×3×2×4", element: "", dtype: "float16" };
const DTYPES = ["float16", "float32", "int8"];

const fields = {
  shape: make("input", { ariaLabel: "Shape", size: 12, spellcheck: false }),
  element: make("input", { ariaLabel: "Element", size: 10, spellcheck: false }),
  dtype: make(
    "select",
    { ariaLabel: "Dtype" },
    DTYPES.map((name) => make("option", {}, name)),
  ),
};
const message = make("span.clipped.muted", { role: "status" });
const tensor = make("canvas.tensor");
const rows = make("div.formats");
const ofNode = button("link", "Use the selected node’s shape", () =>
  choose({ shape: nodeShape, element: "" }),
);
const explorer = make("div", { id: "explorer" });

/** @type {TensorLayouts | undefined} */
let shown;
let asked = "";
let askedNode = "";
let nodeShape = "";

shareChoices(...Object.keys(DEFAULTS));

onStart(() => {
  /** @param {string} title @param {keyof typeof fields} name */
  const labelled = (title, name) => make("label", {}, title, fields[name]);
  const bar = [labelled("N×C×H×W", "shape"), labelled("Element", "element"), fields.dtype, ofNode, message];
  explorer.append(make("div.source-bar", {}, bar), make("div.panes", {}, make("div.side", {}, tensor), rows));
  query(".drawer").append(explorer);
  for (const [name, field] of Object.entries(fields))
    field.onchange = () => choose({ ...(name === "shape" && { element: "" }), [name]: field.value });
  new ResizeObserver(paint).observe(explorer);
  watch((changes) => {
    if ("theme" in changes) paint();
    follow();
  });
  onScene(followNode);
  follow();
});

/** @param {Record<string, string>} choices */
function choose(choices) {
  update({ choices }, "same");
}

async function follow() {
  if (view.tab !== "layout") return;
  followNode();
  const wanted = Object.fromEntries(
    Object.keys(DEFAULTS).map((name) => [name, view.choices[name] || DEFAULTS[name]]),
  );
  const key = JSON.stringify(wanted);
  if (key === asked) return;
  asked = key;
  const answer = await request("layout", wanted).catch((/** @type {Error} */ error) => error);
  if (key !== asked) return;
  const isRefused = answer instanceof Error;
  message.classList.toggle("error", isRefused);
  message.textContent = isRefused ? answer.message : "Click any cell. Addresses and spans count elements.";
  if (isRefused) return;
  shown = answer;
  Object.assign(fields.shape, { value: answer.shape.join("×") });
  Object.assign(fields.element, { value: answer.element.join(", ") });
  fields.dtype.value = wanted.dtype;
  rows.replaceChildren(heading(), ...answer.formats.map(formatRow));
  paint();
}

async function followNode() {
  const key = JSON.stringify([view.model, view.step, view.node]);
  if (view.tab !== "layout" || key === askedNode) return;
  askedNode = key;
  ofNode.hidden = true;
  const answer = view.node ? await request("node-shape", { view }).catch(() => null) : null;
  if (key !== askedNode) return;
  nodeShape = answer?.shape ?? "";
  ofNode.hidden = !nodeShape;
}

function heading() {
  /** @param {string} text @param {string} title */
  const cell = (text, title) => make("span.number", { title }, text);
  return make(
    "div.format.heading",
    {},
    make("span", {}, "Stored as"),
    make("span", {}, "Memory, from address 0"),
    cell("Address", "Of the chosen element"),
    cell("Padding", "Elements that are stored, but are none of the tensor’s"),
    cell("Span", "From the first channel at the chosen position to the last"),
    cell("All spans", "Summed over all positions"),
  );
}

/** @param {TensorLayouts["formats"][number]} format */
function formatRow(format) {
  if ("refused" in format)
    return make("div.format", {}, make("strong", {}, format.name), make("span.muted", {}, format.refused));
  const { name, storedShape, axes, index, address, byte, stored, padding, span, spans } = format;
  /** @param {string} kind @param {number} value */
  const cell = (kind, value, note = "") =>
    make(
      `span.number.${kind}`,
      {},
      make("data", {}, value.toLocaleString("en")),
      note && make("small", {}, note),
    );
  const row = make(
    "div.format",
    {},
    make(
      "span",
      { title: `${axes}: the element is at ${index.join(", ")}` },
      make("strong", {}, name),
      make("small", {}, storedShape),
    ),
    make("div.strip", {}, make("canvas")),
    cell("address", address, `byte ${byte.toLocaleString("en")}`),
    cell("padding", padding, padding > 0 ? `${Math.floor((100 * padding) / stored)}%` : ""),
    cell("span", span),
    cell("spans", spans),
  );
  row.dataset.format = name;
  return row;
}

function paint() {
  if (!shown || !explorer.offsetWidth) return;
  /** @param {number[]} element */
  const pick = (element) => choose({ element: element.join(",") });
  drawTensor(tensor, shown, pick);
  for (const format of shown.formats) {
    const strip = rows.querySelector(`[data-format=${format.name}] canvas`);
    if (strip instanceof HTMLCanvasElement && !("refused" in format)) drawStrip(strip, shown, format, pick);
  }
}
