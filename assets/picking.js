// Selecting cards and opening groups, with the pointer or with keys.

import { camera } from "./camera.js";
import { currentScene } from "./canvas.js";
import { startCrumbs } from "./crumbs.js";
import { FRAME_HEADER, SIGN_WIDTH } from "./faces.js";
import { headerOf } from "./overlay.js";
import { close, enter, open } from "./places.js";
import { update, view } from "./view.js";

let cy;

export function startPicking(instance) {
  cy = instance;
  listenToTaps(cy, currentScene);
  startCrumbs(cy);
}

export function listenToTaps(instance, sceneOf) {
  instance.on("tap", (event) => onTap(event, sceneOf()));
  instance.on("mousemove", onHover);
}

export function toggleSelected() {
  const card = selected().data();
  if (card?.kind === "frame") close(card);
  else if (card?.opens) open(card);
}

// The nearest card after (1) or before (-1) the selected one, or else the topmost in view.
export function selectNeighbour(by) {
  if (selected().empty()) return visit(camera.inView().min((node) => node.position("y")).ele);
  const neighbours = by > 0 ? selected().outgoers("node") : selected().incomers("node");
  visit(neighbours.min((node) => by * node.position("y")).ele);
}

export function selectChange(by) {
  const scene = currentScene();
  const index = scene.changes.indexOf(scene.selected);
  const id = scene.changes.at(index < 0 ? Math.min(by, 0) : (index + by) % scene.changes.length);
  const card = cy.getElementById(id ?? "");
  if (card.data("kind") === "group") update({ node: scene.changedInside[id] });
  else visit(card);
}

function selected() {
  return cy.nodes(".selected");
}

function visit(node) {
  if (node?.data("name")) update({ node: node.data("name") });
  else if (node?.data("opens")) update({ open: node.id() });
}

function onTap(event, scene) {
  document.activeElement.blur();
  meaningOf(event, scene).action();
}

function onHover(event) {
  const { hint = "" } = meaningOf(event);
  Object.assign(event.cy.container(), { title: hint }).style.cursor = hint ? "pointer" : "";
}

// What a click here does, and the hint that says so.
function meaningOf({ cy, target, position }, scene) {
  const deselect = () => view.focus || update({ node: "" }); // a stray click does not end the focus
  if (target === cy) return { action: deselect };
  if (target.isEdge()) return { action: () => target.source().data("name") && visit(target.source()) };
  const card = target.data();
  if (card.kind === "frame") {
    const { left, top, width } = headerOf(target);
    if (position.y - top > FRAME_HEADER)
      return { action: () => (card.name ? update({ node: card.name }) : deselect()) };
    if (left + width - position.x < SIGN_WIDTH)
      return { hint: `Show only ${card.label} (E)`, action: () => enter(card.id) };
    return { hint: `Close ${card.label}`, action: () => close(card, scene) };
  }
  if (card.kind === "op" && card.opens && target.position("x") + card.width / 2 - position.x < SIGN_WIDTH)
    return { hint: "Open its body", action: () => open(card) };
  const hint = { group: `Open ${card.label}`, port: `Go to ${card.name}` }[card.kind] ?? card.name;
  return { hint, action: () => visit(target) };
}
