// What Plotly does not do for the device's figures: labels that fit, cheap arrows, following the selection.

import { defined } from "../lib/assert.js";
import { query } from "../lib/dom.js";
import { axesOf, insertAboveBars, plotsIn } from "../lib/plotly_internals.js";
import { onStart } from "../state/hooks.js";

const SVG = "http://www.w3.org/2000/svg";
const LETTER = 6; // pixels, generously
const LEAST_LETTERS = 3;
const LEAST_HEIGHT = 10;
const FEW_ARROWS = 24; // more in view are drawn faintly, or they would hide the bars
const LEAST_FRAMED = 3; // pixels; a gap would swallow a smaller rectangle
const HEAD = 5;

/** @type {WeakSet<Plot>} */
const watched = new WeakSet();

onStart(() => {
  const panel = query("#tab-body");
  new MutationObserver(() => {
    for (const plot of plotsIn(panel))
      if (plot.closest(".frame-figure") && !watched.has(plot)) watchPlot(plot);
  }).observe(panel, { childList: true, subtree: true });
});

/** @param {Plot} plot */
function watchPlot(plot) {
  watched.add(plot);
  /** @type {number | undefined} */
  let followed;
  const refresh = () => {
    const axes = axesOf(plot);
    if (!axes) return;
    decorate(plot, axes);
    const selection = plot.layout.shapes?.find((shape) => shape.name === "selection");
    const isNew = selection && selection.x0 !== followed;
    followed = selection?.x0;
    if (isNew) bringIntoView(plot, selection, axes);
    if (plot.layout.meta?.fitsHeight) fitHeight(plot, plot.layout.meta.fitsHeight);
  };
  plot.on("plotly_afterplot", refresh);
  refresh();
}

/** @param {Plot} plot @param {Axes} axes */
function decorate(plot, axes) {
  const layer = element("g", { class: "decoration" });
  for (const trace of plot.data) {
    if (trace.meta?.gaps) layer.append(gaps(trace, axes));
    if (trace.meta?.labels) layer.append(...labels(trace, axes));
    if (trace.meta?.arrows) layer.append(arrows(trace, axes));
  }
  plot.querySelector(".decoration")?.remove();
  insertAboveBars(plot, layer);
}

/** @param {string} name @param {Record<string, string | number>} attributes @param {string} [text] */
function element(name, attributes, text = "") {
  const made = document.createElementNS(SVG, name);
  for (const [key, value] of Object.entries(attributes)) made.setAttribute(key, String(value));
  made.textContent = text;
  return made;
}

/**
 * Plotly would lay out a text for every bar, though most are too thin for one.
 * @param {Trace} trace
 * @param {Axes} axes
 */
function labels({ base, x, y, width, meta = {} }, { xaxis, yaxis }) {
  return (meta.labels ?? []).flatMap((label, i) => {
    const left = Math.max(0, xaxis.toPixel(base[i]));
    const right = Math.min(xaxis.length, xaxis.toPixel(base[i] + x[i]));
    const letters = Math.floor((right - left - 6) / LETTER);
    const height = Math.abs(yaxis.toPixel(at(width, i)) - yaxis.toPixel(0));
    if (letters < Math.min(meta.leastLetters ?? LEAST_LETTERS, label.length) || height < LEAST_HEIGHT)
      return [];
    const text = label.length > letters ? `${label.slice(0, letters - 1)}…` : label;
    return element("text", { x: left + 4, y: yaxis.toPixel(y[i]) + 3.5 }, text);
  });
}

/**
 * Plotly takes one number for all bars, or one for each.
 * @param {number | number[]} values
 * @param {number} index
 */
function at(values, index) {
  return Array.isArray(values) ? values[index] : values;
}

/**
 * They part the rectangles that touch.
 * @param {Trace} trace
 * @param {Axes} axes
 */
function gaps({ base, x, y, width }, { xaxis, yaxis }) {
  const frames = base.map((start, i) => {
    const [left, right] = [start, start + x[i]].map(xaxis.toPixel);
    const [top, bottom] = [y[i] + at(width, i) / 2, y[i] - at(width, i) / 2].map(yaxis.toPixel);
    const isFramed = right > 0 && left < xaxis.length && Math.min(right - left, bottom - top) >= LEAST_FRAMED;
    return isFramed ? `M${left},${top}H${right}V${bottom}H${left}Z` : "";
  });
  return element("path", { d: frames.join(""), class: "gaps" });
}

/**
 * One path for all that are in view. Each takes three points of the trace: its tail, its head and a gap.
 * @param {Trace} trace
 * @param {Axes} axes
 */
function arrows({ x, y, line }, { xaxis, yaxis }) {
  const drawn = [];
  for (let i = 0; i < x.length; i += 3) {
    const [x0, y0, x1, y1] = [
      xaxis.toPixel(x[i]),
      yaxis.toPixel(y[i]),
      xaxis.toPixel(x[i + 1]),
      yaxis.toPixel(y[i + 1]),
    ];
    if (x1 < 0 || x0 > xaxis.length) continue;
    const angle = Math.atan2(y1 - y0, x1 - x0);
    /** @param {number} turn */
    const barb = (turn) => `${x1 - HEAD * Math.cos(angle + turn)},${y1 - HEAD * Math.sin(angle + turn)}`;
    drawn.push(`M${x0},${y0}L${x1},${y1}M${barb(0.45)}L${x1},${y1}L${barb(-0.45)}`);
  }
  const opacity = Math.min(1, Math.max(0.12, FEW_ARROWS / drawn.length));
  return element("path", { d: drawn.join(""), stroke: line.color, "stroke-width": line.width, opacity });
}

/** @param {Plot} plot @param {{x0: number, x1: number}} selection @param {Axes} axes */
function bringIntoView(plot, { x0, x1 }, { xaxis }) {
  const [left, right] = xaxis.range;
  if (x1 > left && x0 < right) return;
  const shift = (x0 + x1 - left - right) / 2;
  window.Plotly.relayout(plot, { "xaxis.range": [left + shift, right + shift] });
}

/**
 * Zoomed in, the memory map is as high as the buffers in view.
 * @param {Plot} plot
 * @param {number} fullHeight
 */
function fitHeight(plot, fullHeight) {
  const { xaxis, yaxis } = defined(axesOf(plot));
  let top = 0;
  for (const { base, x, y, width } of plot.data.filter((trace) => trace.type === "bar")) {
    base.forEach((start, i) => {
      if (start < xaxis.range[1] && start + x[i] > xaxis.range[0])
        top = Math.max(top, y[i] + at(width, i) / 2);
    });
  }
  const wanted = xaxis.autorange || !top ? fullHeight : top * 1.1;
  if (Math.abs(wanted / yaxis.range[1] - 1) > 0.05)
    window.Plotly.relayout(plot, { "yaxis.range": [0, wanted] });
}
