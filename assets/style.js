// The colours of cards and edges, and how Cytoscape draws their boxes and lines. faces.js has what is on them.

export const TITLE_FONT = 13;
export const SMALL_FONT = 11;

// Each mark's sign and colour, the gravest first.
export const MARKS = {
  invalid: ["!", "error"],
  warning: ["△", "warning"],
  added: ["+", "added"],
  removed: ["−", "removed"],
  changed: ["~", "changed"],
  uninferred: ["?", "faint"],
  host: ["H", "muted"],
};

const known = new Map();

// A colour or font of the theme (app/page/theme.py).
export function named(name) {
  const key = `${document.documentElement.dataset.theme} ${name}`;
  if (!known.has(key))
    known.set(key, getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim());
  return known.get(key);
}

export function fillOf(card) {
  if (card.kind === "op") return named(card.marks.invalid ? "alarm" : card.colour) || named("grey");
  return named(card.kind === "port" || (card.kind === "frame" && card.depth % 2) ? "canvas" : "surface");
}

// The colour of the ring around a card to which something has happened.
export function ringOf(card) {
  const mark = ["invalid", "added", "changed", "removed"].find((mark) => card.marks[mark]);
  return mark && named(MARKS[mark][1]);
}

// Groups and frames count their changes instead, or all of them would have one.
export function haloOf(card) {
  return card.kind !== "frame" && (card.kind !== "group" || card.marks.invalid) && ringOf(card);
}

// All that the stylesheet reads of a card's or an edge's data.
export function lookOf(data) {
  if (data.source)
    return String([data.isCurved, data.weights, data.distances, data.start, data.end, data.isEffect]);
  const { kind, width, height, depth, marks } = data;
  return String([kind, width, height, depth, fillOf(data), haloOf(data), marks.uninferred]);
}

export function stylesheet() {
  const of = (pick) => (element) => pick(element.data());
  const rules = {
    core: { "active-bg-opacity": 0 },
    node: {
      shape: "round-rectangle",
      width: "data(width)",
      height: "data(height)",
      "font-size": TITLE_FONT,
      "background-color": of(fillOf),
      "underlay-color": of((card) => haloOf(card) || named("canvas")),
      "underlay-opacity": of((card) => (haloOf(card) ? 0.28 : 0)),
      "underlay-padding": 4,
      "overlay-opacity": 0,
      "z-index-compare": "manual",
      "z-index": 1000,
    },
    "node[kind != 'op']": { "border-width": 1, "border-color": named("faint") },
    "node[kind = 'op'][?marks.uninferred]": { "background-opacity": 0.5 },
    "node[kind = 'port']": { "border-style": "dashed" },
    "node[kind = 'caption']": { "border-width": 0, "background-opacity": 0, events: "no" },
    "node[kind = 'frame']": { "z-index": "data(depth)" },
    "node.selected": {
      "underlay-color": named("accent"),
      "underlay-opacity": 1,
      "underlay-padding": 5,
      "border-width": 2.5,
      "border-color": named("canvas"),
    },
    "node.selected[kind = 'frame']": { "underlay-opacity": 0, "border-color": named("accent") },
    edge: {
      width: 1.3,
      "curve-style": of((edge) => (edge.isCurved ? "unbundled-bezier" : "straight")),
      "edge-distances": "endpoints",
      "control-point-weights": "data(weights)",
      "control-point-distances": "data(distances)",
      "source-endpoint": "data(start)",
      "target-endpoint": "data(end)",
      "line-style": of((edge) => (edge.isEffect ? "dashed" : "solid")),
      "line-color": named("edge"),
      "target-arrow-color": named("edge"),
      "target-arrow-shape": "triangle",
      "arrow-scale": 0.75,
      "overlay-opacity": 0,
      "z-index-compare": "manual",
      "z-index": 500,
    },
    "edge.selected": { width: 1.8, "line-color": named("accent"), "target-arrow-color": named("accent") },
  };
  return Object.entries(rules).map(([selector, style]) => ({ selector, style }));
}
