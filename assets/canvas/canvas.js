// Keeps the canvas on the view: fetches each scene (app/panels/canvas/scene.py) and shows it.

import { request, showError } from "../lib/api.js";
import { hasDashStarted } from "../lib/dash.js";
import { isCompiled, status, stepIndex } from "../state/status.js";
import { update, view, watch } from "../state/view.js";
import { isAnimating, show } from "./animation.js";
import { startCamera } from "./camera.js";
import { showLegend } from "./legend.js";
import { showInMinimap, startMinimap } from "./minimap.js";
import { drawLabels } from "./overlay.js";
import { stylesheet } from "./style.js";

/** @type {((scene: CaptionedScene) => unknown)[]} */
const listeners = [];
/** @type {Set<() => unknown>} */
const waiting = new Set();
/** @type {(() => unknown)[]} What was asked of the canvas before it had a scene. */
const early = [];
/** @type {Map<string, Promise<Routes["scene"]>>} The scenes that may follow the one that is drawn, by key. */
const prefetched = new Map();
/** @type {cytoscape.Core} */
let cy;
/** @type {{key: string, view: View, scene: CaptionedScene} | undefined} What is on the canvas. */
let drawn;
let isFetching = false;
let hasShownProblem = false;

// The server lays out the first scene while the browser is still setting up the rest of the page.
watch(() => cy || !isCompiled() || fetchScene(view));

/** @param {cytoscape.Core} instance */
export function startCanvas(instance) {
  cy = instance;
  drawLabels(cy);
  startCamera(cy, selectedElement);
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

/** The view that the canvas shows, which trails the current one while a scene is on its way. */
export function drawnView() {
  return drawn?.view;
}

export function selectedElement() {
  return cy.getElementById(drawn?.scene.selected ?? "").nodes();
}

/**
 * Most listeners start after the first scene has been drawn, so they are told of that one at once.
 * @param {(scene: CaptionedScene) => unknown} listener
 */
export function onScene(listener) {
  listeners.push(listener);
  if (drawn) listener(drawn.scene);
}

export function isUpToDate() {
  return drawn?.key === keyOf(view);
}

/** @param {() => unknown} action */
export function whenIdle(action) {
  waiting.add(action);
  settle();
}

/**
 * For what acts on the scene of the current view, which may still be on its way. Actions keep their order.
 * @param {() => unknown} action
 */
export function whenDrawn(action) {
  if (!drawn) early.push(action);
  else if (isUpToDate()) action();
  else whenIdle(() => action());
}

function settle() {
  if (isFetching || isAnimating()) return;
  const actions = [...waiting];
  waiting.clear();
  for (const action of actions) action();
}

/**
 * What a scene depends on. Errors are marked from the first step on, as soon as they are known.
 * @param {View} view
 */
export function keyOf({ model, step, rewrite, node, opened, closed, inside, focus, since, colour, choices }) {
  const measured =
    colour === "error"
      ? choices.errors
      : ["time", "measured", "memory"].includes(colour) && [status.compiling, choices.measured];
  const position = [model, step, rewrite, since, since && isCompiled(since)];
  const part = [node, opened, closed, inside, focus];
  return JSON.stringify([position, part, colour, measured, status.hasErrors]);
}

/** One request at a time, always for the latest view, so that a burst of keys costs no more than two. */
async function catchUp() {
  document.body.classList.toggle("waiting", !isCompiled());
  if (isFetching || !isCompiled()) return;
  if (isUpToDate()) return whenIdle(fetchNeighbours);
  const wanted = view;
  const key = keyOf(wanted);
  isFetching = true;
  document.body.classList.add("fetching");
  const answer = await fetchScene(wanted).catch(showError);
  const isCurrent = key === keyOf(view);
  const scene = isCurrent && answer && "nodes" in answer ? answer : null;
  if (scene) keepRevealed(scene); // while still fetching, so that this update asks for no other scene
  document.body.classList.remove("fetching");
  isFetching = false;
  if (scene) draw(scene, wanted);
  else if (isCurrent) prefetched.delete(key);
  else catchUp();
  settle();
}

/** @param {View} wanted */
function fetchScene(wanted) {
  const key = keyOf(wanted);
  const answer =
    prefetched.get(key) ??
    request("scene", { view: wanted, previous: drawn?.view, captioned: hasDashStarted() });
  prefetched.set(key, answer);
  answer.catch(() => prefetched.delete(key));
  return answer;
}

/**
 * The next step or rewrite and then the one before, so that neither arrow has to wait for the server.
 * During an animation, that work would cost frames.
 */
async function fetchNeighbours() {
  const from = drawn;
  for (const by of [1, -1]) {
    const step = view.rewrite ? view.step : status.steps[stepIndex() + by];
    const rewrite = view.rewrite && view.rewrite + by;
    if (drawn === from && isUpToDate() && step && isCompiled(step))
      await fetchScene({ ...view, step, rewrite }).catch(() => {});
  }
}

/**
 * What a selection has opened stays open when it moves on, and a group that it has led out of stays left.
 * After a change of settings, the scene also says which number the rewrite in view has now.
 * @param {CaptionedScene} scene
 */
function keepRevealed({ aroundSelected, selected, inside, rewrite }) {
  if (rewrite !== view.rewrite) update({ rewrite }, "same");
  const revealed = notYetOpened(aroundSelected);
  if (revealed.length || (selected && inside !== view.inside))
    update({ opened: [...revealed, ...view.opened], ...(selected && { inside }) }, "same");
}

/** @param {string[]} groups */
function notYetOpened(groups) {
  return groups.filter((key) => !view.opened.includes(key));
}

/** @param {CaptionedScene} scene @param {View} wanted */
function draw(scene, wanted) {
  const intent = intentOf(scene, wanted);
  drawn = { key: keyOf(view), view, scene };
  prefetched.clear();
  Object.assign(document.body.dataset, { step: view.step, rewrite: view.rewrite });
  show(cy, scene, intent, settle);
  showInMinimap(scene);
  showLegend(scene);
  for (const listener of listeners) listener(scene);
  for (const action of early.splice(0)) whenDrawn(action);
  const hiding = hasShownProblem ? [] : notYetOpened(scene.problem?.around ?? []);
  if (hiding.length) update({ opened: [...hiding, ...view.opened] }, "same");
  else requestAnimationFrame(() => setTimeout(catchUp)); // once this scene has been painted
}

/**
 * What the user has just done, which decides where the camera goes.
 * @param {Scene} scene
 * @param {View} shown
 * @returns {Intent}
 */
function intentOf(scene, shown) {
  const last = scene.continues && drawn ? drawn : { view: shown, scene };
  /** @param {Scene} scene @param {string} key */
  const isFrame = ({ nodes }, key) => nodes.some((node) => node.id === key && node.kind === "frame");
  const asked = [...shown.opened.slice(0, 1), ...shown.closed.slice(-1), ...last.view.opened];
  const hasStepped = last.view.step !== shown.step || last.view.rewrite !== shown.rewrite;
  const isNewNode = !scene.continues || last.view.node !== shown.node;
  const hasLostSelection = Boolean(last.scene.selected && shown.node) && last.view.model !== shown.model;
  const left = last.scene.path.findLast(({ id }) => scene.nodes.some((node) => node.id === id))?.id;
  const hasMoved = last.scene.inside !== scene.inside && !hasStepped;
  return {
    toggled: (!hasStepped && asked.find((key) => isFrame(scene, key) !== isFrame(last.scene, key))) || "",
    anchor: drawn?.scene.selected ?? "",
    reveal: unseenProblem(scene) || ((isNewNode || hasMoved) && scene.selected) || (hasMoved && left) || "",
    seekChange: (hasStepped || hasLostSelection) && !scene.selected,
    enters: hasMoved && !left && !scene.selected,
    refocuses: scene.hops > 0 && (isNewNode || scene.hops !== last.scene.hops),
  };
}

/**
 * A model's first error is brought into view once, unless the user has chosen a node to look at.
 * @param {Scene} scene
 */
function unseenProblem({ problem, selected, nodes, continues }) {
  if (!continues) hasShownProblem = false;
  if (!problem || hasShownProblem) return null;
  hasShownProblem = Boolean(selected) || nodes.some((node) => node.id === problem.id);
  return hasShownProblem && !selected ? problem.id : null;
}
