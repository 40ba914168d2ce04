// Keeps the canvas on the view: fetches each scene (app/page/scene.py) and shows it.

import { report, request } from "./api.js";
import { startCamera } from "./camera.js";
import { showLegend, startMinimap } from "./minimap.js";
import { isMoving, show } from "./motion.js";
import { stylesheet } from "./style.js";
import { isCompiled, status, stepIndex, update, view, watch } from "./view.js";

const listeners = [];
const waiting = new Set();
let cy;
let drawn = null; // what is on the canvas: {key, view, scene}
let ahead = null; // the next step's scene, fetched before it is asked for: {key, answer}
let isFetching = false;
let hasShownProblem = false;

export function startCanvas(instance) {
  cy = instance;
  // dash-cytoscape would copy every change back into React, and from there onto the canvas again.
  cy.off("add remove dragfree viewport resize tap tapstart mouseover mouseout");
  drawDirectly(cy);
  startCamera(cy);
  startMinimap(cy);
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
function keyOf({ model, step, rewrite, node, opened, colour, choices }) {
  const measured = colour === "error" && choices.errors; // it changes as measurements arrive
  return JSON.stringify([model, step, rewrite, node, opened, colour, measured, status.hasErrors]);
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
  if (key !== keyOf(view)) catchUp();
  else if (scene?.cards) draw(scene, wanted);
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
  const intent = intentOf(scene, shown);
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
  const hiding = hasShownProblem
    ? []
    : (scene.problem?.around ?? []).filter((key) => !view.opened.includes(key));
  if (hiding.length) update({ opened: [...hiding, ...view.opened] });
}

// What the reader has just done, which decides where the camera goes.
function intentOf(scene, shown) {
  const before = scene.continues ? drawn.view : { opened: [] };
  const wasToggled = (key) => shown.opened.includes(key) !== before.opened.includes(key);
  const hasStepped = before.step !== shown.step || before.rewrite !== shown.rewrite;
  return {
    toggled: [...shown.opened, ...before.opened].find(wasToggled),
    anchor: drawn?.scene.selected,
    reveal: unseenProblem(scene) || (before.node !== shown.node && scene.selected),
    seekChange: scene.continues && hasStepped && !scene.selected,
  };
}

// A model's first error is brought into view once, unless the reader has chosen a node to look at.
function unseenProblem({ problem, selected, cards, continues }) {
  if (!continues) hasShownProblem = false;
  if (!problem || hasShownProblem) return null;
  hasShownProblem = Boolean(selected) || cards.some((card) => card.id === problem.id);
  return hasShownProblem && !selected ? problem.id : null;
}
