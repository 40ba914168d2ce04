// The Layout tab: a tensor on the left, and on the right its memory in each format. Every address comes from
// the compiler's own packing (app/teaching/addresses.py).

import { Refusal, request } from "./api.js";
import { onScene } from "./canvas.js";
import { button, make } from "./dom.js";
import { drawStrip, drawTensor } from "./explorer_cells.js";
import { onStart, shareChoices } from "./hooks.js";
import { update, view, watch } from "./view.js";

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

let asked, shown, nodeShape, askedNode;

shareChoices(...Object.keys(DEFAULTS));

onStart(() => {
  const labelled = (title, name) => make("label", {}, title, fields[name]);
  const bar = [labelled("N×C×H×W", "shape"), labelled("Element", "element"), fields.dtype, ofNode, message];
  explorer.append(make("div.source-bar", {}, bar), make("div.panes", {}, make("div.side", {}, tensor), rows));
  document.querySelector(".drawer").append(explorer);
  for (const [name, field] of Object.entries(fields))
    field.onchange = () => choose({ ...(name === "shape" && { element: "" }), [name]: field.value });
  new ResizeObserver(paint).observe(explorer);
  watch((changes) => ("theme" in changes && paint(), follow()));
  onScene(followNode);
  follow();
});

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
  const answer = await request("layout", wanted).catch((error) => error);
  if (key !== asked) return;
  const isRefused = answer instanceof Refusal;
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
  const answer = view.node && (await request("node-shape", { view }).catch(() => null));
  if (key !== askedNode) return;
  nodeShape = answer?.shape;
  ofNode.hidden = !nodeShape;
}

function heading() {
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

function formatRow(format) {
  const { name, refused, storedShape, axes, index, address, byte, stored, padding, span, spans } = format;
  if (refused) return make("div.format", {}, make("strong", {}, name), make("span.muted", {}, refused));
  const cell = (kind, value, note) =>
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
    cell("padding", padding, padding > 0 && `${Math.floor((100 * padding) / stored)}%`),
    cell("span", span),
    cell("spans", spans),
  );
  row.dataset.format = name;
  return row;
}

function paint() {
  if (!shown || !explorer.offsetWidth) return;
  const pick = (element) => choose({ element: element.join(",") });
  drawTensor(tensor, shown, pick);
  for (const format of shown.formats.filter((each) => !each.refused))
    drawStrip(rows.querySelector(`[data-format=${format.name}] canvas`), shown, format, pick);
}
