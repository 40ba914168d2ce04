// What is written on nodes and edges, as plain shapes. overlay.js and svg.js draw them.
//
// A node's origin is its top left corner.

import { contextOf, make } from "../lib/dom.js";
import { themeValue } from "../lib/theme.js";
import { MARKS, SMALL_FONT, TITLE_FONT } from "./style.js";

export const FRAME_HEADER = 34;
export const SIGN_WIDTH = 30; // of the strip at a node's right edge that opens or enters it

const CHEVRON = "m-4 -2l4 4l4 -4";
const CHEVRON_UP = "m-4 2l4 -4l4 4";
const CORNERS = "m1 -5h4v4m0 -4l-4 4m-2 6h-4v-4m0 4l4 -4";
const DISC = "m-8 0a8 8 0 1 0 16 0a8 8 0 1 0 -16 0";
const LINE_HEIGHT = 12;

const ruler = contextOf(make("canvas"));

/** @param {NodeData} node @returns {Shape[]} */
export function labelShapes(node) {
  if (node.kind === "group") return groupLabel(node);
  if (node.kind === "frame") return frameLabel(node);
  if (node.kind === "op" || node.kind === "boundary") return nodeLabel(node);
  const weight = node.kind === "caption" ? 600 : 400;
  return [text(node.label, node.width / 2, node.height / 2 + 4, themeValue("muted"), { weight })];
}

/**
 * Its origin is the middle of its left side.
 * @param {string} label
 * @param {boolean} isPacked
 */
export function edgeLabel(label, isPacked) {
  const lines = label.split("\n");
  const top = 4 - (LINE_HEIGHT * (lines.length - 1)) / 2;
  const colour = themeValue(isPacked ? "accent" : "muted");
  return lines.map((line, index) => text(line, 0, top + LINE_HEIGHT * index, colour, { anchor: "start" }));
}

/** @param {TextShape} shape */
export function fontOf({ weight, size }) {
  return `${weight} ${size}px ${themeValue("font")}`;
}

/**
 * @param {string} words
 * @param {number} x
 * @param {number} y
 * @param {string} fill
 * @param {Partial<TextShape>} [options]
 * @returns {TextShape}
 */
export function text(words, x, y, fill, options = {}) {
  return { text: words, x, y, fill, size: SMALL_FONT, weight: 400, anchor: "middle", ...options };
}

/** @param {TextShape} shape */
export function widthOf(shape) {
  ruler.font = fontOf(shape);
  return ruler.measureText(shape.text).width;
}

/**
 * @param {string} words
 * @param {number} x
 * @param {number} y
 * @param {string} fill
 * @param {TextShape["anchor"]} [anchor]
 */
function title(words, x, y, fill, anchor = "middle") {
  return text(words, x, y, fill, { size: TITLE_FONT, weight: 600, anchor });
}

/** @param {string} path @param {number} x @param {number} y @param {string} stroke */
function sign(path, x, y, stroke) {
  return { path: `M${x} ${y}${path}`, stroke };
}

/** @param {NodeData} node */
function nodeLabel(node) {
  const { width, height } = node;
  const middle = width / 2 - (node.opens ? 10 : 0);
  const ink = node.kind === "op" ? "#fff" : themeValue("text");
  const corners = [
    [width - 1, 0],
    [1, 0],
    [width - 1, height],
    [1, height],
  ];
  return [
    title(node.label, middle, node.detail ? 17.5 : height / 2 + 4.5, ink),
    ...(node.detail ? [text(node.detail, middle, 31.5, "#ffffffdd")] : []),
    ...(node.opens ? [sign(CHEVRON, width - 15, height / 2, ink)] : []),
    ...marksOf(node)
      .slice(0, 4)
      .flatMap((mark, index) => badge(corners[index][0], corners[index][1], mark)),
  ];
}

/** @param {NodeData} node */
function groupLabel(node) {
  const size = text(node.detail, 12, 35, themeValue("muted"), { anchor: "start" });
  let x = 12;
  /** @type {BarShape[]} */
  const stripe = node.mix.map(([colour, share]) => {
    const width = share * (node.width - 24);
    x += width;
    return {
      bar: [x - width, node.height - 8, Math.max(width - 1, 0.5), 3],
      fill: themeValue(colour) || themeValue("grey"),
    };
  });
  return [
    title(node.label, 12, 19, themeValue("text"), "start"),
    sign(CHEVRON, node.width - 16, 15, themeValue("muted")),
    size,
    ...counts(node, 12 + widthOf(size), 35),
    text(node.summary, 12, 49, themeValue("muted"), { anchor: "start" }),
    ...stripe,
  ];
}

/** @param {NodeData} node */
function frameLabel(node) {
  const label = title(node.label, 28, 22, themeValue("text"), "start");
  const marks = counts(node, 28 + widthOf(label), 22);
  return [
    sign(CHEVRON_UP, 16, 17, themeValue("muted")),
    label,
    ...marks.filter((mark) => mark.x + widthOf(mark) < node.width - SIGN_WIDTH),
    sign(CORNERS, node.width - 17, 17, themeValue("muted")),
  ];
}

/**
 * "+3 −12 ~4", from left to right. A node's frame has marks, but nothing to count.
 * @param {NodeData} node
 * @param {number} x
 * @param {number} y
 */
function counts(node, x, y) {
  return marksOf(node).map(({ symbol, colour, number }) => {
    const words = symbol + (node.name ? "" : number.toLocaleString("en"));
    const shape = text(words, x + 8, y, colour, { weight: 600, anchor: "start" });
    x = shape.x + widthOf(shape);
    return shape;
  });
}

/** @param {number} x @param {number} y @param {{symbol: string, colour: string}} mark */
function badge(x, y, { symbol, colour }) {
  return [
    { path: `M${x} ${y}${DISC}`, fill: colour, stroke: themeValue("canvas") },
    text(symbol, x, y + 4, themeValue("surface"), { size: 11.5, weight: 700 }),
  ];
}

/** @param {NodeData} node */
function marksOf(node) {
  return MARKS.flatMap(({ name, symbol, colour }) => {
    const number = node.marks[name];
    return number ? [{ symbol, colour: themeValue(colour), number }] : [];
  });
}
