// Writes the labels of nodes and edges on a canvas above Cytoscape's.
//
// Cytoscape gives an element one line of text, from a bitmap that blurs it. This is sharp at any zoom, and
// costs nothing for what is out of view.

import { defined } from "../lib/assert.js";
import { contextOf, make } from "../lib/dom.js";
import { themeValue } from "../lib/theme.js";
import { disableTextureCache, setWithoutRestyling } from "./cytoscape_internals.js";
import { edgeLabel, fontOf, labelShapes, text } from "./labels.js";

const LEGIBLE = 0.45; // below this zoom, labels give way to titles
const TITLE_PIXELS = [5.5, 11]; // the smallest that is worth writing, and the largest
const REACH = 300; // the width of the longest label on an edge
const NARROWEST_HEADER = 200;
const MINIMAP = 52;

/** @param {cytoscape.Core} cy */
export function drawLabels(cy) {
  const canvas = make("canvas.overlay");
  defined(cy.container()).append(canvas);
  cy.on("render", () => paint(cy, canvas));
  disableTextureCache(cy);
}

/** @param {cytoscape.Core} cy @param {HTMLCanvasElement} canvas */
function paint(cy, canvas) {
  const [width, height] = [cy.width(), cy.height()].map((size) => Math.round(size * devicePixelRatio));
  if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
  const context = contextOf(canvas);
  Object.assign(context, { lineWidth: 1.5, lineCap: "round", lineJoin: "round" });
  context.resetTransform();
  context.clearRect(0, 0, width, height);
  const [zoom, pan, seen] = [cy.zoom(), cy.pan(), cy.extent()];
  if (zoom < LEGIBLE) return writeTitles(cy, context);
  /**
   * @param {cytoscape.SingularElementArgument} element
   * @param {number} x
   * @param {number} y
   * @param {number} across
   * @param {() => Shape[]} makeShapes
   */
  const write = (element, x, y, across, makeShapes) => {
    if (x > seen.x2 + 12 || y > seen.y2 + 24 || x + across < seen.x1 || y + 80 < seen.y1) return;
    const [left, top] = [pan.x + zoom * x, pan.y + zoom * y].map((each) =>
      Math.round(each * devicePixelRatio),
    );
    context.setTransform(zoom * devicePixelRatio, 0, 0, zoom * devicePixelRatio, left, top);
    context.globalAlpha = element.numericStyle("opacity") ** 4; // a growing node is too small for its label
    for (const shape of cachedShapes(element, across, makeShapes)) draw(context, shape);
  };
  for (const edge of cy.edges()) {
    /** @type {EdgeData} */
    const { label, labelX, labelY, isPacked } = edge.data();
    const { x, y } = edge.source().position();
    if (label) write(edge, x + labelX, y + labelY, REACH, () => edgeLabel(label, isPacked));
  }
  for (const element of cy.nodes()) {
    /** @type {NodeData} */
    const node = element.data();
    const { x, y } = element.position();
    const { left, top, width } =
      node.kind === "frame"
        ? headerOf(element)
        : { left: x - node.width / 2, top: y - node.height / 2, width: node.width };
    write(element, left, top, width + 12, () => labelShapes({ ...node, width }));
  }
}

/**
 * From afar, a node bears only its title, as large as fits.
 * @param {cytoscape.Core} cy
 * @param {CanvasRenderingContext2D} context
 */
function writeTitles(cy, context) {
  context.scale(devicePixelRatio, devicePixelRatio);
  context.globalAlpha = 1;
  for (const node of cy.nodes("[kind != 'port']")) {
    const [{ kind, label }, { x, y }] = [node.data(), node.renderedPosition()];
    const [width, height] = [node.renderedWidth(), node.renderedHeight()];
    if (y + height < 0 || y - height > cy.height()) continue;
    const size = Math.min(TITLE_PIXELS[1], 0.8 * height, (1.7 * width) / label.length);
    const baseline = kind === "frame" ? y - height / 2 + size : y + 0.35 * size;
    const isLegible = size >= TITLE_PIXELS[0] && (kind !== "frame" || !node.data("depth") || cy.zoom() > 0.2);
    if (isLegible)
      draw(
        context,
        text(label, x, baseline, kind === "op" ? "#fff" : themeValue("text"), { size, weight: 600 }),
      );
  }
}

/**
 * The part of a frame's header that is in view, so that its title and signs stay within reach.
 * @param {cytoscape.NodeSingular} frame
 */
export function headerOf(frame) {
  const [{ x, y }, half, seen] = [frame.position(), frame.width() / 2, frame.cy().extent()];
  const left = Math.max(x - half, Math.min(seen.x1, x + half - NARROWEST_HEADER));
  const right = Math.min(x + half, Math.max(seen.x2 - MINIMAP / frame.cy().zoom(), left + NARROWEST_HEADER));
  return { left, top: y - frame.height() / 2, width: right - left };
}

/**
 * A label lasts until its element's data, its width or the theme changes.
 * @param {cytoscape.SingularElementArgument} element
 * @param {number} width
 * @param {() => Shape[]} makeShapes
 */
function cachedShapes(element, width, makeShapes) {
  const key = [element.scratch("signature"), width, document.documentElement.dataset.theme];
  /** @type {{key: unknown[], shapes: Shape[]} | undefined} */
  const known = element.scratch("shapes");
  if (known?.key.every((part, index) => part === key[index])) return known.shapes;
  const shapes = makeShapes();
  setWithoutRestyling(element, { scratch: { shapes: { key, shapes } } });
  return shapes;
}

/** @param {CanvasRenderingContext2D} context @param {Shape} shape */
function draw(context, shape) {
  if (shape.fill) context.fillStyle = shape.fill;
  if ("bar" in shape) return context.fillRect(...shape.bar);
  if ("path" in shape) {
    shape.outline ??= new Path2D(shape.path);
    if (shape.fill) context.fill(shape.outline);
    context.strokeStyle = shape.stroke;
    return context.stroke(shape.outline);
  }
  shape.font ??= fontOf(shape);
  context.font = shape.font;
  context.textAlign = shape.anchor === "middle" ? "center" : "left";
  context.fillText(shape.text, shape.x, shape.y);
}
