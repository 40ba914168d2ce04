// A report's contents (contents.py), out of the page that holds them.

import { defined } from "../../assets/lib/assert.js";
import { query } from "../../assets/lib/dom.js";

/** @param {string} id */
async function unpacked(id) {
  const packed = await fetch(`data:;base64,${query(`#${id}`).textContent}`);
  return new Response(defined(packed.body).pipeThrough(new DecompressionStream("gzip"))).text();
}

/** @type {ReportContents} */
export const contents = JSON.parse(await unpacked("contents"));

const parsed = new Map();
/** @type {Promise<PlotlyLibrary> | undefined} */
let plotly;

/** @template T @param {Pooled<T>} number @returns {T} */
export function pooled(number) {
  if (!parsed.has(number)) parsed.set(number, JSON.parse(contents.pool[number]));
  return parsed.get(number);
}

/** Plotly is most of a small report, so it is unpacked only for the first figure. */
export function loadPlotly() {
  plotly ??= unpacked("plotly").then((textContent) => {
    document.head.append(Object.assign(document.createElement("script"), { textContent }));
    return window.Plotly;
  });
  return plotly;
}

/** @param {ReportStep} step @param {string} name */
export function nodeAt(step, name) {
  const nodes = pooled(step.nodes);
  return Object.hasOwn(nodes, name) ? pooled(nodes[name]) : null;
}

/**
 * The name of the node that stands, in this step, for one of any step.
 * @param {ReportStep} step
 * @param {string} name
 */
export function nameAt(step, name) {
  if (!name || nodeAt(step, name)) return name;
  let successor = name;
  for (const { successors } of contents.steps.slice(0, contents.steps.indexOf(step) + 1))
    if (Object.hasOwn(successors, successor)) successor = successors[successor];
  if (nodeAt(step, successor)) return successor;
  const origins = contents.steps.map((each) => nodeAt(each, name)).find(Boolean)?.origins ?? [name];
  /** @param {string} other */
  const shares = (other) => nodeAt(step, other)?.origins.some((origin) => origins.includes(origin));
  return Object.keys(pooled(step.nodes)).find(shares) ?? "";
}
