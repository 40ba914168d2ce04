// The whole graph as a strip beside the canvas, with its changes at the edge.

import { contextOf, make, query } from "../lib/dom.js";
import { themeValue } from "../lib/theme.js";
import { watch } from "../state/view.js";
import { fillOf, ringOf } from "./style.js";

const LARGEST_SCALE = 0.1;
/** @type {Partial<Record<NodeKind, number>>} */
const OPACITY = { op: 0.8, frame: 0.15 };
const GUTTER = 7; // for the marks of changes and problems

/** @type {Scene} Nothing is painted or clicked before the first one. */
let scene;
/** @type {ReturnType<typeof drawMap> | null} */
let map = null;
let repaint = () => {};

/** @param {cytoscape.Core} cy */
export function startMinimap(cy) {
  const canvas = /** @type {HTMLCanvasElement} */ (query("#minimap"));
  /** @type {number | null} */
  let _frame = null;
  repaint = () => {
    _frame ??= requestAnimationFrame(() => {
      _frame = null;
      if (scene) paint(cy, canvas);
    });
  };
  cy.on("viewport", repaint);
  cy.on("resize", redraw);
  watch((changes) => "theme" in changes && redraw());
  canvas.onpointerdown = (event) => {
    canvas.setPointerCapture(event.pointerId);
    canvas.onpointermove = (event) => goTo(cy, canvas, event);
    goTo(cy, canvas, event);
  };
  canvas.onlostpointercapture = () => {
    canvas.onpointermove = null;
  };
}

/** @param {Scene} newScene */
export function showInMinimap(newScene) {
  scene = newScene;
  redraw();
}

function redraw() {
  map = null;
  repaint();
}

/**
 * A graph is far taller than wide, so the two axes have scales of their own.
 * @param {HTMLCanvasElement} canvas
 */
function scales(canvas) {
  const down = canvas.clientHeight / scene.height;
  const across = Math.min((canvas.clientWidth - GUTTER - 4) / scene.width, LARGEST_SCALE);
  return { across, down, left: (canvas.clientWidth - GUTTER - across * scene.width) / 2 };
}

/** @param {cytoscape.Core} cy @param {HTMLCanvasElement} canvas @param {PointerEvent} event */
function goTo(cy, canvas, { offsetX, offsetY }) {
  const { across, down, left } = scales(canvas);
  const isNarrow = scene.width * cy.zoom() < cy.width();
  const x = isNarrow ? scene.width / 2 : (offsetX - left) / across;
  cy.pan({ x: cy.width() / 2 - cy.zoom() * x, y: cy.height() / 2 - (cy.zoom() * offsetY) / down });
}

/** @param {cytoscape.Core} cy @param {HTMLCanvasElement} canvas */
function paint(cy, canvas) {
  const seen = cy.extent();
  const showsAll = seen.x1 <= 0 && seen.y1 <= 0 && seen.x2 >= scene.width && seen.y2 >= scene.height;
  canvas.classList.toggle("needless", showsAll);
  map ??= drawMap(canvas);
  const { across, down, left, picture } = map;
  const context = contextOf(canvas);
  context.reset();
  if (showsAll || !picture.width || !picture.height) return;
  context.drawImage(picture, 0, 0);
  context.scale(devicePixelRatio, devicePixelRatio);
  const [x, width] = seen.w >= scene.width ? [0, picture.width] : [left + across * seen.x1, across * seen.w];
  box(context, themeValue("accent"), 0.22, x, down * seen.y1, Math.max(4, width), Math.max(4, down * seen.h));
}

/**
 * The nodes are drawn once for each scene. Only the window on them moves.
 * @param {HTMLCanvasElement} canvas
 */
function drawMap(canvas) {
  canvas.style.maxHeight = `${Math.max(60, LARGEST_SCALE * scene.height)}px`;
  const size = {
    width: canvas.clientWidth * devicePixelRatio,
    height: canvas.clientHeight * devicePixelRatio,
  };
  Object.assign(canvas, size);
  const picture = make("canvas", size);
  const { across, down, left } = scales(canvas);
  const [context, edge] = [contextOf(picture), canvas.clientWidth - 4];
  context.scale(devicePixelRatio, devicePixelRatio);
  for (const node of scene.nodes) {
    const [x, y] = [left + across * (node.x - node.width / 2), down * (node.y - node.height / 2)];
    const [width, height] = [Math.max(1, across * node.width), Math.max(1, down * node.height)];
    const alpha = OPACITY[node.kind] ?? 0.5;
    box(context, node.kind === "op" ? fillOf(node) : themeValue("faint"), alpha, x, y, width, height);
    const mark = node.id === scene.selected ? themeValue("accent") : node.kind !== "frame" && ringOf(node);
    if (mark) box(context, mark, 0.9, edge, y, 3, Math.max(2, height));
  }
  return { across, down, left, picture };
}

/**
 * @param {CanvasRenderingContext2D} context
 * @param {string} colour
 * @param {number} alpha
 * @param {[x: number, y: number, width: number, height: number]} place
 */
function box(context, colour, alpha, ...place) {
  Object.assign(context, { fillStyle: colour, globalAlpha: alpha }).fillRect(...place);
}
