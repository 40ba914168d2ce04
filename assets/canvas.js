// Keeps the canvas on the view: fetches each scene (app/page/scene.py) and shows it.

import { report, request } from "./api.js";
import { startCamera } from "./camera.js";
import { showLegend } from "./legend.js";
import { showInMinimap, startMinimap } from "./minimap.js";
import { isMoving, show } from "./motion.js";
import { drawFaces } from "./overlay.js";
import { stylesheet } from "./style.js";
import { isCompiled, status, stepIndex, update, view, watch } from "./view.js";

const listeners = [];
const waiting = new Set();
const ahead = new Map(); // the scenes that may follow the one that is drawn, by key
let cy;
let drawn = null; // what is on the canvas: {key, view, scene}
let isFetching = false;
let hasShownProblem = false;

// The server lays out the first scene while the browser is still setting up the rest of the page.
watch(() => cy || !isCompiled() || fetchScene(view));

export function startCanvas(instance) {
  cy = instance;
  // dash-cytoscape would copy every change back into React, and from there onto the canvas again.
  cy.off("add remove dragfree viewport resize tap tapstart mouseover mouseout");
  drawFaces(cy);
  startCamera(cy);
  startMinimap(cy);
  cy.style(stylesheet());
  watch((changes) => {
    if ("theme" in changes) cy.style(stylesheet());
    if (view.focus && !view.node) update({ focus: 0 }, "same");
    catchUp();
  });
  catchUp();
}

export function currentScene() {
  return drawn?.scene;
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
export function keyOf({ model, step, rewrite, node, opened, closed, inside, focus, since, colour, choices }) {
  const measured =
    colour === "error" ? choices.errors : ["time", "memory"].includes(colour) && status.compiling;
  const place = [
    model,
    step,
    rewrite,
    node,
    opened,
    closed,
    inside,
    focus,
    since,
    since && isCompiled(since),
  ];
  return JSON.stringify([...place, colour, measured, status.hasErrors]);
}

// One request at a time, always for the latest view, so that a burst of keys costs no more than two.
async function catchUp() {
  document.body.classList.toggle("waiting", !isCompiled());
  if (isFetching || !isCompiled()) return;
  if (isUpToDate()) return whenStill(fetchNeighbours);
  const wanted = structuredClone(view);
  const key = keyOf(wanted);
  isFetching = true;
  document.body.classList.add("fetching");
  const scene = await fetchScene(wanted).catch(report);
  document.body.classList.remove("fetching");
  isFetching = false;
  if (key !== keyOf(view)) catchUp();
  else if (scene?.cards) draw(scene, wanted);
  else ahead.delete(key);
  settle();
}

function fetchScene(wanted) {
  const key = keyOf(wanted);
  if (!ahead.has(key)) {
    ahead.set(key, request("scene", { view: wanted, previous: drawn?.view }));
    ahead.get(key).catch(() => ahead.delete(key));
  }
  return ahead.get(key);
}

// The next step or rewrite and then the one before, so that neither arrow has to wait for the server.
// During a motion, that work would cost frames.
async function fetchNeighbours() {
  const from = drawn;
  for (const by of [1, -1]) {
    const step = view.rewrite ? view.step : status.steps[stepIndex() + by];
    const rewrite = view.rewrite && view.rewrite + by;
    if (drawn === from && isUpToDate() && step && isCompiled(step))
      await fetchScene({ ...view, step, rewrite }).catch(() => {});
  }
}

function draw(scene, shown) {
  const intent = intentOf(scene, shown);
  // What a selection has opened stays open when it moves on, and what it has led out of stays left.
  const revealed = scene.aroundSelected.filter((key) => !view.opened.includes(key));
  const lasting = { opened: [...revealed, ...view.opened], ...(scene.selected && { inside: scene.inside }) };
  const hasDrifted = keyOf(shown) !== keyOf(Object.assign(shown, lasting));
  Object.assign(view, lasting);
  drawn = { key: keyOf(shown), view: shown, scene };
  ahead.clear();
  show(cy, scene, intent, settle);
  showInMinimap(scene);
  showLegend(scene);
  Object.assign(document.body.dataset, { step: shown.step, rewrite: shown.rewrite });
  listeners.forEach((listener) => listener(scene));
  const hiding = hasShownProblem
    ? []
    : (scene.problem?.around ?? []).filter((key) => !view.opened.includes(key));
  if (hiding.length || hasDrifted) update({ opened: [...hiding, ...view.opened] }, "same");
  else requestAnimationFrame(() => setTimeout(catchUp)); // once this scene has been painted
}

// What the reader has just done, which decides where the camera goes.
function intentOf(scene, shown) {
  const last = scene.continues ? drawn : { view: shown, scene };
  const isFrame = ({ cards }, key) => cards.some((card) => card.id === key && card.kind === "frame");
  const asked = [...shown.opened.slice(0, 1), ...shown.closed.slice(-1), ...last.view.opened];
  const hasStepped = last.view.step !== shown.step || last.view.rewrite !== shown.rewrite;
  const isNewNode = !scene.continues || last.view.node !== shown.node;
  const left = last.scene.path.findLast(({ id }) => scene.cards.some((card) => card.id === id))?.id;
  const hasMoved = last.scene.inside !== scene.inside && !hasStepped;
  return {
    toggled: !hasStepped && asked.find((key) => isFrame(scene, key) !== isFrame(last.scene, key)),
    anchor: drawn?.scene.selected,
    reveal: unseenProblem(scene) || ((isNewNode || hasMoved) && scene.selected) || (hasMoved && left),
    seekChange: hasStepped && !scene.selected,
    enters: hasMoved && !left && !scene.selected,
    refocuses: scene.hops > 0 && (isNewNode || scene.hops !== last.scene.hops),
  };
}

// A model's first error is brought into view once, unless the reader has chosen a node to look at.
function unseenProblem({ problem, selected, cards, continues }) {
  if (!continues) hasShownProblem = false;
  if (!problem || hasShownProblem) return null;
  hasShownProblem = Boolean(selected) || cards.some((card) => card.id === problem.id);
  return hasShownProblem && !selected ? problem.id : null;
}
