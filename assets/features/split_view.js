// A second canvas with another step on it (app/panels/canvas/side_by_side.py). The two cameras move together.

import { listenToWheel } from "../canvas/camera.js";
import { isUpToDate, keyOf, onScene, selectedElement, whenIdle } from "../canvas/canvas.js";
import { createSibling, mountedInstance } from "../canvas/cytoscape_internals.js";
import { replaceElements } from "../canvas/elements.js";
import { showLegend } from "../canvas/legend.js";
import { drawLabels } from "../canvas/overlay.js";
import { listenToTaps } from "../canvas/picking.js";
import { stylesheet } from "../canvas/style.js";
import { request, showError } from "../lib/api.js";
import { defined } from "../lib/assert.js";
import { query } from "../lib/dom.js";
import { addCommands, addKeys, onStart } from "../state/hooks.js";
import { isCompiled } from "../state/status.js";
import { update, view, watch } from "../state/view.js";

const NEAR = 80; // nodes within this distance of the middle count about alike
const SELECTED_WEIGHT = 200;
const MARGIN = 40;
const LEGIBLE = 0.45; // a zoom

/** @type {cytoscape.Core} */
let main;
/** @type {cytoscape.Core | undefined} Made when it is first wanted. */
let cy;
/** @type {Scene | undefined} */
let mainScene;
/** @type {SceneBeside | undefined} */
let scene;
/** @type {[SceneNode, SceneNode][]} Each node of the main canvas, with the one that stands for it here. */
let pairs = [];
let drawnKey = "";
let framed = ""; // the rewrite that the cameras were last moved to
let isSplit = false; // as the page is laid out, which trails the view
let isFetching = false;
let isFollowing = false;

addCommands({ toggleSplit });
addKeys({ s: toggleSplit }, "Two steps side by side", { group: "Panels" });

onStart(() => {
  main = defined(mountedInstance());
  arrange();
  onScene((shown) => {
    mainScene = shown;
    pairs = [];
    catchUp();
  });
  watch((changes) => {
    if ("theme" in changes) cy?.style(stylesheet());
    arrange();
  });
});

function toggleSplit() {
  update({ split: !view.split });
}

/**
 * The selection, or else what was in the middle of the main canvas, is in the middle as it grows or shrinks.
 */
function arrange() {
  if (isSplit !== view.split) {
    isSplit = view.split;
    const container = defined(main.container());
    const width = container.clientWidth;
    document.body.classList.toggle("split", isSplit);
    main.resize();
    main.panBy({ x: (container.clientWidth - width) / 2, y: 0 });
    const selected = selectedElement().filter("[kind != 'frame']");
    if (isSplit && selected.nonempty()) main.center(selected);
    if (mainScene) showLegend(mainScene);
    drawnKey = framed = "";
    delete document.body.dataset.beside;
  }
  catchUp();
}

async function catchUp() {
  if (!view.split || isFetching || !mainScene || !isUpToDate()) return;
  const key = JSON.stringify([keyOf(view), isCompiled(view.since)]);
  if (key === drawnKey) return void (pairs.length || pairUp());
  isFetching = true;
  const answer = await request("beside", { view }).catch(showError);
  isFetching = false;
  drawnKey = key;
  if (answer && "nodes" in answer && view.split) draw(answer);
  catchUp();
}

/** @param {SceneBeside} answer */
function draw(answer) {
  const canvas = cy ?? create();
  cy = canvas;
  scene = answer;
  pairs = [];
  document.body.classList.toggle("beside-later", scene.isLater);
  query("#beside-title").textContent = scene.title;
  canvas.resize();
  canvas.batch(() => replaceElements(canvas, answer));
  document.body.dataset.beside = scene.title;
}

function create() {
  const container = query("#beside-canvas");
  const limits = { minZoom: main.minZoom(), maxZoom: main.maxZoom() };
  const still = { autoungrabify: true, autounselectify: true, boxSelectionEnabled: false };
  const made = createSibling(main, {
    container,
    style: stylesheet(),
    layout: { name: "null" },
    ...limits,
    ...still,
  });
  drawLabels(made);
  listenToTaps(made, () => scene);
  listenToWheel(made, query("#beside"));
  main.on("viewport resize", () => follow(main, made, 0));
  made.on("viewport", () => follow(made, main, 1));
  new ResizeObserver(() => view.split && made.resize() && follow(main, made, 0)).observe(container);
  window.passlens.beside = made;
  return made;
}

function pairUp() {
  if (!scene || !mainScene || !cy) return;
  pairs = pairsOf(mainScene, scene);
  follow(main, cy, 0);
  if (view.rewrite && framed !== `${view.step} ${view.rewrite}`) whenIdle(frameRemoved);
  framed = `${view.step} ${view.rewrite}`;
  showLegend(mainScene, scene);
}

/**
 * A rewrite's other side is all the nodes that it removed. The main canvas follows.
 */
function frameRemoved() {
  const [canvas, { nodes }] = [defined(cy), defined(scene)];
  const ids = new Set(nodes.filter(({ marks, kind }) => marks.removed && kind === "op").map(({ id }) => id));
  const removed = canvas.nodes().filter((node) => ids.has(node.id()));
  if (removed.empty()) return;
  const { x1, y1, x2, y2, w, h } = removed.boundingBox();
  const seen = canvas.extent();
  if (x1 > seen.x1 && x2 < seen.x2 && y1 > seen.y1 + MARGIN && y2 < seen.y2) return;
  const fitting = Math.min((canvas.width() - MARGIN) / w, (canvas.height() - 2 * MARGIN) / h);
  if (fitting < LEGIBLE) return;
  canvas.zoom(Math.min(canvas.zoom(), fitting));
  canvas.center(removed);
}

/** @param {Scene} first @param {Scene} second @returns {[SceneNode, SceneNode][]} */
function pairsOf(first, second) {
  const byId = new Map(second.nodes.map((node) => [node.id, node]));
  /** @param {SceneNode} node */
  const isSolid = ({ kind }) => ["op", "boundary", "group"].includes(kind);
  return first.nodes.filter(isSolid).flatMap((node) => {
    const id = node.id === first.selected ? (second.selected ?? "") : node.id;
    const partner = byId.get(id) ?? byId.get(second.mergesInto[node.id]);
    return partner && isSolid(partner) ? [[node, partner]] : [];
  });
}

/**
 * The two layouts differ, so the follower looks at the partners of the nodes in the middle of the leader.
 * An average that is weighted by nearness keeps it from jumping as nodes pass by.
 * @param {cytoscape.Core} leader
 * @param {cytoscape.Core} follower
 * @param {0 | 1} side
 */
function follow(leader, follower, side) {
  if (isFollowing || !view.split || !pairs.length) return;
  const { x1, y1, w, h } = leader.extent();
  const middle = { x: x1 + w / 2, y: y1 + h / 2 };
  const sum = { x: 0, y: 0, weight: 0 };
  for (const pair of pairs) {
    const [own, other] = [pair[side], pair[1 - side]];
    const nearness = ((own.x - middle.x) ** 2 + (own.y - middle.y) ** 2 + NEAR ** 2) ** -2;
    const weight = nearness * (pair[0].id === mainScene?.selected ? SELECTED_WEIGHT : 1);
    sum.x += weight * (other.x - own.x);
    sum.y += weight * (other.y - own.y);
    sum.weight += weight;
  }
  const zoom = leader.zoom();
  const x = follower.width() / 2 - zoom * (middle.x + sum.x / sum.weight);
  const y = follower.height() / 2 - zoom * (middle.y + sum.y / sum.weight);
  isFollowing = true;
  follower.viewport({ zoom, pan: { x, y } });
  isFollowing = false;
}
