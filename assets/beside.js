// A second canvas with another step on it (app/page/beside.py). The two cameras move together.

import { report, request } from "./api.js";
import { listenToWheel } from "./camera.js";
import { isUpToDate, keyOf, onScene } from "./canvas.js";
import { replaceElements } from "./elements.js";
import { addCommands, addField, addKeys, onStart } from "./hooks.js";
import { showLegend } from "./legend.js";
import { drawFaces } from "./overlay.js";
import { listenToTaps } from "./picking.js";
import { stylesheet } from "./style.js";
import { isCompiled, update, view, watch } from "./view.js";

const NEAR = 80; // cards within this distance of the middle count about alike
const SELECTED_WEIGHT = 200;

let cy, main, drawn, scene, mainScene;
let pairs = []; // each card of the main canvas, with the one that stands for it here
let isFetching = false;
let isFollowing = false;

addField("since", "", { ofModel: true });
addField("split", false);
addCommands({ toggleSplit });
addKeys({ s: toggleSplit }, "Two steps side by side", { group: "Panels" });

onStart(() => {
  main = window.cy;
  onScene((shown) => {
    mainScene = shown;
    pairs = [];
    catchUp();
  });
  watch((changes) => {
    if ("theme" in changes) cy?.style(stylesheet());
    arrange();
  });
  arrange();
});

function toggleSplit() {
  update({ split: !view.split });
}

// The selection, or else what was in the middle of the main canvas, is in the middle as it grows or shrinks.
function arrange() {
  if (document.body.classList.contains("split") !== view.split) {
    const width = main.container().clientWidth;
    document.body.classList.toggle("split", view.split);
    main.resize();
    main.panBy({ x: (main.container().clientWidth - width) / 2, y: 0 });
    const selected = main.nodes(".selected[kind != 'frame']");
    if (view.split && selected.nonempty()) main.center(selected);
    if (mainScene) showLegend(mainScene);
    drawn = null;
    delete document.body.dataset.beside;
  }
  catchUp();
}

async function catchUp() {
  if (!view.split || isFetching || !mainScene || !isUpToDate()) return;
  const key = JSON.stringify([keyOf(view), isCompiled(view.since)]);
  if (key === drawn) return void (pairs.length || pairUp());
  isFetching = true;
  const answer = await request("beside", { view }).catch(report);
  isFetching = false;
  drawn = key;
  if (answer?.cards && view.split) draw(answer);
  catchUp();
}

function draw(answer) {
  cy ??= create();
  scene = answer;
  pairs = [];
  document.body.classList.toggle("beside-later", scene.isLater);
  document.getElementById("beside-title").textContent = scene.title;
  cy.resize();
  cy.batch(() => replaceElements(cy, scene));
  document.body.dataset.beside = scene.title;
}

function create() {
  const container = document.getElementById("beside-canvas");
  const limits = { minZoom: main.minZoom(), maxZoom: main.maxZoom() };
  const still = { autoungrabify: true, autounselectify: true, boxSelectionEnabled: false };
  const made = new main.constructor({
    container,
    style: stylesheet(),
    layout: { name: "null" },
    ...limits,
    ...still,
  });
  drawFaces(made);
  listenToTaps(made, () => scene);
  listenToWheel(made, container.parentElement);
  main.on("viewport resize", () => follow(main, made, 0));
  made.on("viewport", () => follow(made, main, 1));
  new ResizeObserver(() => view.split && made.resize() && follow(main, made, 0)).observe(container);
  window.passlens.beside = made;
  return made;
}

function pairUp() {
  if (!scene) return;
  const here = new Map(scene.cards.map((card) => [card.id, card]));
  const partner = ({ id }) =>
    here.get(id === mainScene.selected ? scene.selected : id) ?? here.get(scene.mergesInto[id]);
  const isSolid = (card) => card && ["op", "boundary", "group"].includes(card.kind);
  pairs = mainScene.cards.map((card) => [card, partner(card)]).filter((pair) => pair.every(isSolid));
  follow(main, cy, 0);
  showLegend(mainScene, scene);
}

// The two layouts differ, so the follower looks at the partners of the cards in the middle of the leader.
// An average that is weighted by nearness keeps it from jumping as cards pass by.
function follow(leader, follower, side) {
  if (isFollowing || !view.split || !pairs.length) return;
  const { x1, y1, w, h } = leader.extent();
  const middle = { x: x1 + w / 2, y: y1 + h / 2 };
  const sum = { x: 0, y: 0, weight: 0 };
  for (const pair of pairs) {
    const [own, other] = [pair[side], pair[1 - side]];
    const nearness = ((own.x - middle.x) ** 2 + (own.y - middle.y) ** 2 + NEAR ** 2) ** -2;
    const weight = nearness * (pair[0].id === mainScene.selected ? SELECTED_WEIGHT : 1);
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
