// The colours of nodes and edges, and how Cytoscape draws their boxes and lines. labels.js has their text.

import { themeValue } from "../lib/theme.js";

export const TITLE_FONT = 13;
export const SMALL_FONT = 11;

/** @type {{name: Mark, symbol: string, colour: string}[]} The gravest first. */
export const MARKS = [
  { name: "invalid", symbol: "!", colour: "error" },
  { name: "warning", symbol: "△", colour: "warning" },
  { name: "added", symbol: "+", colour: "added" },
  { name: "removed", symbol: "−", colour: "removed" },
  { name: "changed", symbol: "~", colour: "changed" },
  { name: "uninferred", symbol: "?", colour: "faint" },
  { name: "host", symbol: "H", colour: "muted" },
];
/** @type {Mark[]} */
const RINGED = ["invalid", "added", "changed", "removed"];

/** @param {NodeData} node */
export function fillOf(node) {
  if (node.kind === "op") return themeValue(node.marks.invalid ? "alarm" : node.colour) || themeValue("grey");
  return themeValue(node.kind === "port" || (node.kind === "frame" && node.depth % 2) ? "canvas" : "surface");
}

/**
 * The colour of the ring around a node to which something has happened.
 * @param {NodeData} node
 */
export function ringOf(node) {
  const mark = RINGED.find((name) => node.marks[name]);
  const colour = MARKS.find(({ name }) => name === mark)?.colour;
  return colour ? themeValue(colour) : "";
}

/**
 * Groups and frames count their changes instead, or all of them would have one.
 * @param {NodeData} node
 */
export function haloOf(node) {
  return node.kind === "frame" || (node.kind === "group" && !node.marks.invalid) ? "" : ringOf(node);
}

/**
 * All that the stylesheet reads of a node's or an edge's data.
 * @param {NodeData | EdgeData} data
 */
export function lookOf(data) {
  if ("source" in data)
    return String([data.isCurved, data.weights, data.distances, data.start, data.end, data.isEffect]);
  const { kind, width, height, depth, marks } = data;
  return String([kind, width, height, depth, fillOf(data), haloOf(data), marks.uninferred]);
}

export function stylesheet() {
  /** @type {(pick: (node: NodeData) => unknown) => (element: cytoscape.NodeSingular) => unknown} */
  const of = (pick) => (element) => pick(element.data());
  /** @type {(pick: (edge: EdgeData) => unknown) => (element: cytoscape.EdgeSingular) => unknown} */
  const ofEdge = (pick) => (element) => pick(element.data());
  const rules = {
    core: { "active-bg-opacity": 0 },
    node: {
      shape: "round-rectangle",
      width: "data(width)",
      height: "data(height)",
      "font-size": TITLE_FONT,
      "background-color": of(fillOf),
      "underlay-color": of((node) => haloOf(node) || themeValue("canvas")),
      "underlay-opacity": of((node) => (haloOf(node) ? 0.28 : 0)),
      "underlay-padding": 4,
      "overlay-opacity": 0,
      "z-index-compare": "manual",
      "z-index": 1000,
    },
    "node[kind != 'op']": { "border-width": 1, "border-color": themeValue("faint") },
    "node[kind = 'op'][?marks.uninferred]": { "background-opacity": 0.5 },
    "node[kind = 'port']": { "border-style": "dashed" },
    "node[kind = 'caption']": { "border-width": 0, "background-opacity": 0, events: "no" },
    "node[kind = 'frame']": { "z-index": "data(depth)" },
    "node.selected": {
      "underlay-color": themeValue("accent"),
      "underlay-opacity": 1,
      "underlay-padding": 5,
      "border-width": 2.5,
      "border-color": themeValue("canvas"),
    },
    "node.selected[kind = 'frame']": { "underlay-opacity": 0, "border-color": themeValue("accent") },
    edge: {
      width: 1.3,
      "curve-style": ofEdge((edge) => (edge.isCurved ? "unbundled-bezier" : "straight")),
      "edge-distances": "endpoints",
      "control-point-weights": "data(weights)",
      "control-point-distances": "data(distances)",
      "source-endpoint": "data(start)",
      "target-endpoint": "data(end)",
      "line-style": ofEdge((edge) => (edge.isEffect ? "dashed" : "solid")),
      "line-color": themeValue("edge"),
      "target-arrow-color": themeValue("edge"),
      "target-arrow-shape": "triangle",
      "arrow-scale": 0.75,
      "overlay-opacity": 0,
      "z-index-compare": "manual",
      "z-index": 500,
    },
    "edge.selected": {
      width: 1.8,
      "line-color": themeValue("accent"),
      "target-arrow-color": themeValue("accent"),
    },
  };
  return Object.entries(rules).map(
    ([selector, style]) => /** @type {cytoscape.StylesheetStyle} */ ({ selector, style }),
  );
}
