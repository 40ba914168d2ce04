// The whole graph as a strip beside the canvas, with its changes at the edge.

import { make } from "./dom.js";
import { fillOf, named, ringOf } from "./style.js";
import { watch } from "./view.js";

const LARGEST_SCALE = 0.1;
const GUTTER = 7; // for the marks of changes and problems

let scene = null;
let map = null;
let repaint = () => {};

export function startMinimap(cy) {
  const canvas = document.getElementById("minimap");
  let request = null;
  repaint = () => {
    request ??= requestAnimationFrame(() => {
      request = null;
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
  canvas.onlostpointercapture = () => (canvas.onpointermove = null);
}

export function showInMinimap(newScene) {
  scene = newScene;
  redraw();
}

function redraw() {
  map = null;
  repaint();
}

// A graph is far taller than wide, so the two axes have scales of their own.
function scales(canvas) {
  const down = canvas.clientHeight / scene.height;
  const across = Math.min((canvas.clientWidth - GUTTER - 4) / scene.width, LARGEST_SCALE);
  return { across, down, left: (canvas.clientWidth - GUTTER - across * scene.width) / 2 };
}

function goTo(cy, canvas, { offsetX, offsetY }) {
  const { across, down, left } = scales(canvas);
  const isNarrow = scene.width * cy.zoom() < cy.width();
  const x = isNarrow ? scene.width / 2 : (offsetX - left) / across;
  cy.pan({ x: cy.width() / 2 - cy.zoom() * x, y: cy.height() / 2 - (cy.zoom() * offsetY) / down });
}

function paint(cy, canvas) {
  const seen = cy.extent();
  const showsAll = seen.x1 <= 0 && seen.y1 <= 0 && seen.x2 >= scene.width && seen.y2 >= scene.height;
  canvas.classList.toggle("needless", showsAll);
  map ??= drawMap(canvas);
  const { across, down, left, picture } = map;
  const context = canvas.getContext("2d");
  context.reset();
  if (showsAll || !picture.width || !picture.height) return;
  context.drawImage(picture, 0, 0);
  context.scale(devicePixelRatio, devicePixelRatio);
  const [x, width] = seen.w >= scene.width ? [0, picture.width] : [left + across * seen.x1, across * seen.w];
  box(context, named("accent"), 0.22, x, down * seen.y1, Math.max(4, width), Math.max(4, down * seen.h));
}

// The cards are drawn once for each scene. Only the window on them moves.
function drawMap(canvas) {
  canvas.style.maxHeight = `${Math.max(60, LARGEST_SCALE * scene.height)}px`;
  const size = {
    width: canvas.clientWidth * devicePixelRatio,
    height: canvas.clientHeight * devicePixelRatio,
  };
  Object.assign(canvas, size);
  const picture = make("canvas", size);
  const { across, down, left } = scales(canvas);
  const [context, edge] = [picture.getContext("2d"), canvas.clientWidth - 4];
  context.scale(devicePixelRatio, devicePixelRatio);
  for (const card of scene.cards) {
    const [x, y] = [left + across * (card.x - card.width / 2), down * (card.y - card.height / 2)];
    const [width, height] = [Math.max(1, across * card.width), Math.max(1, down * card.height)];
    const alpha = { op: 0.8, frame: 0.15 }[card.kind] ?? 0.5;
    box(context, card.kind === "op" ? fillOf(card) : named("faint"), alpha, x, y, width, height);
    const mark = card.id === scene.selected ? named("accent") : card.kind !== "frame" && ringOf(card);
    if (mark) box(context, mark, 0.9, edge, y, 3, Math.max(2, height));
  }
  return { across, down, left, picture };
}

function box(context, colour, alpha, ...place) {
  Object.assign(context, { fillStyle: colour, globalAlpha: alpha }).fillRect(...place);
}
