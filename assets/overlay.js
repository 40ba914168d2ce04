// Writes the faces of cards and edges on a canvas above Cytoscape's.
//
// Cytoscape gives an element one line of text, from a bitmap that blurs it. This is sharp at any zoom, and
// costs nothing for what is out of view.

import { make } from "./dom.js";
import { edgeFace, faceOf, fontOf, text } from "./faces.js";
import { named } from "./style.js";

const LEGIBLE = 0.45; // below this zoom, faces give way to titles
const TITLE_PIXELS = [5.5, 11]; // the smallest that is worth writing, and the largest
const REACH = 300; // the width of the longest label on an edge
const NARROWEST_HEADER = 200;
const MINIMAP = 52;

export function drawFaces(cy) {
  const canvas = make("canvas.faces");
  cy.container().append(canvas);
  cy.on("render", () => paint(cy, canvas));
  drawWithoutBitmaps(cy.renderer());
}

// Cytoscape keeps bitmaps of the whole graph and of each element. They blur borders, and every frame of a
// motion makes them anew. It has no option against that, so this takes the place of its renderer's method.
function drawWithoutBitmaps(renderer) {
  renderer.drawLayeredElements = (context, elements, _, seen) => {
    for (const element of elements) {
      const { x1, x2, y1, y2 } = element.boundingBox();
      if (x2 > seen.x1 && x1 < seen.x2 && y2 > seen.y1 && y1 < seen.y2)
        renderer.drawElement(context, element);
    }
  };
}

function paint(cy, canvas) {
  const [width, height] = [cy.width(), cy.height()].map((size) => Math.round(size * devicePixelRatio));
  if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
  const context = Object.assign(canvas.getContext("2d"), {
    lineWidth: 1.5,
    lineCap: "round",
    lineJoin: "round",
  });
  context.resetTransform();
  context.clearRect(0, 0, width, height);
  const [zoom, pan, seen] = [cy.zoom(), cy.pan(), cy.extent()];
  if (zoom < LEGIBLE) return writeTitles(cy, context);
  const write = (element, x, y, across, makeFace) => {
    if (x > seen.x2 + 12 || y > seen.y2 + 24 || x + across < seen.x1 || y + 80 < seen.y1) return;
    const [left, top] = [pan.x + zoom * x, pan.y + zoom * y].map((each) =>
      Math.round(each * devicePixelRatio),
    );
    context.setTransform(zoom * devicePixelRatio, 0, 0, zoom * devicePixelRatio, left, top);
    context.globalAlpha = element.numericStyle("opacity") ** 4; // a growing card is too small for its face
    for (const shape of remembered(element, across, makeFace)) draw(context, shape);
  };
  for (const edge of cy.edges()) {
    const { label, labelX, labelY, isPacked } = edge.data();
    const { x, y } = edge.source().position();
    if (label) write(edge, x + labelX, y + labelY, REACH, () => edgeFace(label, isPacked));
  }
  for (const node of cy.nodes()) {
    const [card, { x, y }] = [node.data(), node.position()];
    const { left, top, width } =
      card.kind === "frame"
        ? headerOf(node)
        : { left: x - card.width / 2, top: y - card.height / 2, width: card.width };
    write(node, left, top, width + 12, () => faceOf({ ...card, width }));
  }
}

// From afar, a card bears only its title, as large as fits.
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
      draw(context, text(label, x, baseline, kind === "op" ? "#fff" : named("text"), { size, weight: 600 }));
  }
}

// The part of a frame's header that is in view, so that its title and signs stay within reach.
export function headerOf(frame) {
  const [{ x, y }, half, seen] = [frame.position(), frame.width() / 2, frame.cy().extent()];
  const left = Math.max(x - half, Math.min(seen.x1, x + half - NARROWEST_HEADER));
  const right = Math.min(x + half, Math.max(seen.x2 - MINIMAP / frame.cy().zoom(), left + NARROWEST_HEADER));
  return { left, top: y - frame.height() / 2, width: right - left };
}

// A face lasts until its element's data, its width or the theme changes.
function remembered(element, width, makeFace) {
  const key = [element.scratch("signature"), width, document.documentElement.dataset.theme];
  const known = element.scratch("face");
  if (known?.key.every((part, index) => part === key[index])) return known.shapes;
  return (element.scratch().face = { key, shapes: makeFace() }).shapes;
}

function draw(context, shape) {
  if (shape.fill) context.fillStyle = shape.fill;
  if (shape.bar) return context.fillRect(...shape.bar);
  if (shape.path) {
    shape.outline ??= new Path2D(shape.path);
    if (shape.fill) context.fill(shape.outline);
    context.strokeStyle = shape.stroke;
    return context.stroke(shape.outline);
  }
  context.font = shape.font ??= fontOf(shape);
  context.textAlign = shape.anchor === "middle" ? "center" : "left";
  context.fillText(shape.text, shape.x, shape.y);
}
