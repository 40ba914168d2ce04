// Selecting cards and opening groups, with the pointer or with keys.

import { camera } from "./camera.js";
import { onScene } from "./canvas.js";
import { update } from "./view.js";

const FRAME_HEADER = 34; // a click this near a frame's top closes it
const OPEN_SIGN = 30; // a click this near a card's right edge opens its body

let cy, scene;

export function startPicking(instance) {
  cy = instance;
  onScene((drawn) => (scene = drawn));
  cy.on("tap", onTap);
  cy.on("mouseover mouseout", "node", onHover);
}

export function toggleSelected() {
  const card = selected().data();
  if (card?.kind === "frame") close(card);
  else if (card?.opens) update({ open: card.id });
}

// The nearest card after (1) or before (-1) the selected one, or else the topmost in view.
export function selectNeighbour(by) {
  if (selected().empty()) return visit(camera.inView().min((node) => node.position("y")).ele);
  const neighbours = by > 0 ? selected().outgoers("node") : selected().incomers("node");
  visit(neighbours.min((node) => by * node.position("y")).ele);
}

export function selectChange(by) {
  const index = scene.changes.indexOf(scene.selected);
  const id = scene.changes.at(index < 0 ? Math.min(by, 0) : (index + by) % scene.changes.length);
  if (id) visit(cy.getElementById(id));
}

function selected() {
  return cy.nodes(".selected");
}

function visit(node) {
  if (node?.data("name")) update({ node: node.data("name") });
  else if (node?.data("opens")) update({ open: node.id() });
}

function onTap({ target, position }) {
  document.activeElement.blur();
  if (target === cy) return update({ node: "" });
  if (target.isEdge()) return target.source().data("name") && visit(target.source());
  const card = target.data();
  const fromTop = position.y - target.position("y") + card.height / 2;
  const fromRight = target.position("x") + card.width / 2 - position.x;
  if (card.kind === "frame") return fromTop < FRAME_HEADER ? close(card) : update({ node: card.name });
  if (card.kind === "op" && card.opens && fromRight < OPEN_SIGN)
    return update({ node: card.name, open: card.id });
  visit(target);
}

// A selection inside would open it again, so that moves out to the frame's own node, if it has one.
function close(card) {
  const holdsSelection = scene.aroundSelected.includes(card.id);
  update({ close: card.id, ...(holdsSelection && { node: card.name }) });
}

function onHover({ type, target }) {
  const isOver = type === "mouseover" && target.data("kind") !== "frame";
  cy.container().style.cursor = isOver ? "pointer" : "";
  cy.container().title = isOver ? target.data("name") || target.id().replace(/^group:/, "") : "";
}
