// Keeps the canvas on the view: fetches each scene (app/page/scene.py), shows it, and handles clicks on it.

import { report, request } from "./api.js";
import { camera, startCamera } from "./camera.js";
import { showLegend, startMinimap } from "./minimap.js";
import { finishMoving, isMoving, show } from "./motion.js";
import { stylesheet } from "./style.js";
import { isCompiled, status, stepIndex, update, view, watch } from "./view.js";

const FRAME_HEADER = 34;

const listeners = [];
const waiting = new Set();
let cy;
let drawn = null; // what is on the canvas: {key, view, scene}
let ahead = null; // the next step's scene, fetched before it is asked for: {body, answer}
let isFetching = false;
let hasShownProblem = false;

export function startCanvas(instance) {
  cy = instance;
  // dash-cytoscape would copy every change back into React, and from there onto the canvas again.
  cy.off("add remove dragfree viewport resize tap tapstart mouseover mouseout");
  drawDirectly(cy);
  startCamera(cy);
  startMinimap(cy);
  cy.on("tap", onTap);
  cy.on("mouseover mouseout", "node", onHover);
  cy.style(stylesheet());
  watch((changes) => {
    if ("theme" in changes) cy.style(stylesheet());
    catchUp();
  });
  catchUp();
}

// Cytoscape keeps bitmaps of its elements. They blur small text, and few cards are in view, so we do without.
function drawDirectly(cy) {
  const { lyrTxrCache, eleTxrCache, lblTxrCache, slbTxrCache } = cy.renderer().data ?? {};
  if (lyrTxrCache) lyrTxrCache.getLayers = () => null;
  for (const cache of [eleTxrCache, lblTxrCache, slbTxrCache]) if (cache) cache.getElement = () => null;
}

export function onScene(listener) {
  listeners.push(listener);
}

export function isUpToDate() {
  return drawn?.key === keyOf(view);
}

export function whenStill(action) {
  waiting.add(action);
  settle();
}

function settle() {
  if (isFetching || isMoving()) return;
  const actions = [...waiting];
  waiting.clear();
  actions.forEach((action) => action());
}

// What a scene depends on. Errors are marked from the first step on, as soon as they are known.
function keyOf({ model, step, rewrite, node, opened, colour }) {
  return JSON.stringify([model, step, rewrite, node, opened, colour, status.hasErrors]);
}

// One request at a time, always for the latest view, so that a burst of keys costs no more than two.
async function catchUp() {
  document.body.classList.toggle("waiting", !isCompiled());
  if (isFetching || isUpToDate() || !isCompiled()) return;
  const wanted = structuredClone(view);
  const key = keyOf(wanted);
  isFetching = true;
  const scene = await fetchScene(wanted).catch(report);
  isFetching = false;
  if (key !== keyOf(view)) return catchUp();
  if (scene?.cards) draw(scene, wanted);
  settle();
}

function fetchScene(wanted) {
  const key = keyOf(wanted) + drawn?.key;
  if (ahead?.key !== key) ahead = { key, answer: request("scene", { view: wanted, previous: drawn?.view }) };
  const { answer } = ahead;
  answer.catch(() => (ahead = null));
  return answer;
}

function fetchNextStep() {
  const step = status.steps[stepIndex() + 1];
  if (!step || !isUpToDate() || !isCompiled(step)) return;
  fetchScene(view.rewrite ? { ...view, rewrite: view.rewrite + 1 } : { ...view, step });
}

function draw(scene, shown) {
  const before = drawn?.view;
  const hasStepped = scene.continues && (before.step !== shown.step || before.rewrite !== shown.rewrite);
  const toggled = [...shown.opened, ...(before?.opened ?? [])].find(
    (key) => shown.opened.includes(key) !== before?.opened.includes(key),
  );
  if (!scene.continues) hasShownProblem = false;
  const problem = !hasShownProblem && !scene.selected && scene.problem;
  const isProblemDrawn = problem && scene.cards.some((card) => card.id === problem.id);
  hasShownProblem ||= Boolean(isProblemDrawn || (scene.problem && scene.selected));
  const intent = {
    toggled,
    anchor: drawn?.scene.selected,
    reveal: (isProblemDrawn && problem.id) || ((!scene.continues || before.node !== shown.node) && scene.selected),
    seekChange: hasStepped && !scene.selected,
  };
  // The groups that a selection has opened stay open when it moves on.
  const revealed = scene.aroundSelected.filter((key) => !view.opened.includes(key));
  view.opened = shown.opened = [...revealed, ...view.opened];
  drawn = { key: keyOf(shown), view: shown, scene };
  show(cy, scene, intent, () => {
    settle();
    fetchNextStep();
  });
  showLegend(scene);
  Object.assign(document.body.dataset, { step: shown.step, rewrite: shown.rewrite });
  listeners.forEach((listener) => listener(scene));
  if (problem && !isProblemDrawn && problem.around.some((key) => !view.opened.includes(key))) {
    update({ opened: [...new Set([...problem.around, ...view.opened])] });
  }
}

function onTap({ target, position }) {
  document.activeElement.blur();
  if (target === cy) return update({ node: "" });
  const card = (target.isEdge() ? target.source() : target).data();
  const isOnHeader = target.isNode() && position.y < target.position("y") - card.height / 2 + FRAME_HEADER;
  const isOnSign = target.isNode() && position.x > target.position("x") + card.width / 2 - 30;
  if (card.kind === "frame" && target.isNode()) return isOnHeader ? close(card) : update({ node: card.name });
  if (card.kind === "group" && target.isNode()) return update({ open: card.id });
  if (card.opens && isOnSign) return update({ node: card.name, open: card.id });
  if (card.name) update({ node: card.name });
}

// A selection inside would open it again, so that moves out to the frame's own node, if it has one.
function close(card) {
  const holdsSelection = drawn.scene.aroundSelected.includes(card.id);
  update({ close: card.id, ...(holdsSelection && { node: card.name }) });
}

function onHover({ type, target }) {
  const isOver = type === "mouseover" && target.data("kind") !== "frame";
  cy.container().style.cursor = isOver ? "pointer" : "";
  cy.container().title = isOver ? target.data("name") || target.id().replace(/^group:/, "") : "";
}

export function toggleSelected() {
  const card = cy.getElementById(drawn.scene.selected ?? "").data();
  if (card?.kind === "frame") close(card);
  else if (card?.opens) update({ open: card.id });
}

export function selectNeighbour(by) {
  finishMoving();
  const selected = cy.getElementById(drawn.scene.selected ?? "");
  const near = selected.empty() ? camera.inView() : by > 0 ? selected.outgoers("node") : selected.incomers("node");
  const height = (node) => (selected.empty() ? 1 : by) * node.position("y");
  visit(near.min(height).ele);
}

export function selectChange(by) {
  const { changes, selected } = drawn.scene;
  const index = changes.indexOf(selected);
  const id = changes.at(index < 0 ? Math.min(by, 0) : (index + by) % changes.length);
  if (id) visit(cy.getElementById(id));
}

function visit(node) {
  if (node?.data("name")) update({ node: node.data("name") });
  else if (node?.data("opens")) update({ open: node.id() });
}
