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
  const [home] = nearestFirst(step).filter((each) => nodeAt(each, name));
  const [from, to] = [home, step].map((each) => contents.steps.indexOf(each));
  const links =
    from < to
      ? contents.steps.slice(from + 1, to + 1).map((each) => each.successors)
      : contents.steps
          .slice(to + 1, from + 1)
          .map((each) => each.predecessors)
          .reverse();
  const found = links.reduce((last, names) => (Object.hasOwn(names, last) ? names[last] : last), name);
  return nodeAt(step, found) ? found : "";
}

/**
 * All steps, from this one outwards. Of two that are equally far, the earlier comes first.
 * @param {ReportStep} step
 */
export function nearestFirst(step) {
  /** @param {ReportStep} other */
  const distance = (other) => Math.abs(contents.steps.indexOf(other) - contents.steps.indexOf(step) + 0.1);
  return contents.steps.toSorted((a, b) => distance(a) - distance(b));
}
