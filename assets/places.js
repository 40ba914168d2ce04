// Which part of the graph is shown: all of it, what is in one group or body, or one node's neighbourhood.

import { tell } from "./api.js";
import { camera } from "./camera.js";
import { currentScene } from "./canvas.js";
import { savePicture } from "./pictures.js";
import { update, view } from "./view.js";

const FIRST_HOPS = 2;
export const MOST_HOPS = 12;
const MOST_OPENED = 40; // at once; the server opens as many of them as the canvas can take

export const placeCommands = {
  enter: (key) => (typeof key === "string" ? enter(key) : enterSelected()),
  leave,
  openAll,
  closeAll,
  toggleFocus,
  widenFocus,
  savePicture,
};

// The selection stays if it is in there. The key "" is the whole graph.
export function enter(key) {
  const { selected, aroundSelected, path } = currentScene();
  const holdsSelection = !key || [selected, ...aroundSelected, ...path.map(({ id }) => id)].includes(key);
  update({ inside: key, focus: 0, open: key, ...(!holdsSelection && { node: "" }) });
}

export function close(card, scene = currentScene()) {
  // A selection inside would open it again, so that moves out to the frame's own node, if it has one.
  const selection = scene.aroundSelected.includes(card.id) && { node: card.name };
  update({ close: card.id, ...selection });
}

// A call of a shared subgraph leads to the one body that all its calls have.
export function open(card) {
  if (card.calls) update({ node: card.calls, open: `node:${card.calls}` });
  else update({ open: card.id, ...(card.name && { node: card.name }) });
}

function enterSelected() {
  const { cards, selected } = currentScene();
  const card = cards.find((card) => card.id === selected);
  const topmost = camera.inView().filter((node) => node.data("opens") || node.data("frame"));
  const chosen = card ?? topmost.min((node) => node.position("y")).ele?.data();
  if (chosen?.calls) return update({ inside: `node:${chosen.calls}`, node: "" });
  const key = chosen?.opens ? chosen.id : chosen?.frame;
  if (key) enter(key);
}

function leave() {
  const { hops, path } = currentScene();
  if (hops) update({ focus: 0 });
  else if (path.length) update({ inside: path.at(-2)?.id ?? "" });
}

function toggleFocus() {
  if (!view.node) tell("Select a node first, to see what leads to it and what follows from it.");
  else update({ focus: view.focus ? 0 : FIRST_HOPS });
}

function widenFocus(by) {
  if (view.node) update({ focus: Math.max(1, Math.min(view.focus + by, MOST_HOPS)) });
}

// Those nearest to the middle of the view come first.
function openAll() {
  const { x1, y1, w, h } = window.cy.extent();
  const distance = (card) => Math.hypot(card.x - x1 - w / 2, card.y - y1 - h / 2);
  const closed = currentScene().cards.filter((card) => card.opens && !card.calls && card.kind !== "frame");
  const keys = closed.sort((a, b) => distance(a) - distance(b)).map((card) => card.id);
  update({ opened: [...new Set([...keys.slice(0, MOST_OPENED), ...frames(), ...view.opened])] });
}

function closeAll() {
  const { aroundSelected, path } = currentScene();
  const closed = [...new Set([...view.closed, ...frames()])];
  update({ opened: path.map(({ id }) => id), closed, ...(aroundSelected.length && { node: "" }) });
}

function frames() {
  return currentScene().cards.flatMap((card) => (card.kind === "frame" ? [card.id] : []));
}
