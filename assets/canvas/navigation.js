// Which part of the graph is shown: all of it, what is in one group or body, or one node's neighbourhood.

import { defined } from "../lib/assert.js";
import { showToast } from "../lib/toast.js";
import { addCommands } from "../state/hooks.js";
import { update, view } from "../state/view.js";
import { camera, topmost } from "./camera.js";
import { currentScene } from "./canvas.js";

const FIRST_HOPS = 2;
export const MOST_HOPS = 12;
const MOST_OPENED = 40; // at once; the server opens as many of them as the canvas can take

addCommands({
  enter: (key) => (typeof key === "string" ? enter(key) : enterSelected()),
  leave,
  openAll,
  closeAll,
  toggleFocus,
  widenFocus,
});

/**
 * The selection stays if it is in there. The key "" is the whole graph.
 * @param {string} key
 */
export function enter(key) {
  const { selected, aroundSelected, path } = defined(currentScene());
  const holdsSelection = !key || [selected, ...aroundSelected, ...path.map(({ id }) => id)].includes(key);
  update({ inside: key, focus: 0, open: key, ...(!holdsSelection && { node: "" }) });
}

/** @param {NodeData} node @param {Scene} [scene] */
export function close(node, scene = defined(currentScene())) {
  // A selection inside would open it again, so that moves out to the frame's own node, if it has one.
  const selection = scene.aroundSelected.includes(node.id) && { node: node.name };
  update({ close: node.id, ...selection });
}

/**
 * A call of a shared subgraph leads to the one body that all its calls have.
 * @param {NodeData} node
 */
export function open(node) {
  if (node.calls) update({ node: node.calls, open: node.calls_id });
  else update({ open: node.id, ...(node.name && { node: node.name }) });
}

function enterSelected() {
  const { nodes, selected } = defined(currentScene());
  const node = nodes.find((node) => node.id === selected);
  const candidates = camera.inView().filter((node) => node.data("opens") || node.data("frame"));
  /** @type {NodeData | undefined} */
  const chosen = node ?? topmost(candidates)?.data();
  if (chosen?.calls) return update({ inside: chosen.calls_id, node: "" });
  const key = chosen?.opens ? chosen.id : chosen?.frame;
  if (key) enter(key);
}

function leave() {
  const { hops, path } = defined(currentScene());
  if (hops) update({ focus: 0 });
  else if (path.length) update({ inside: path.at(-2)?.id ?? "" });
}

function toggleFocus() {
  if (!view.node) showToast("Select a node first, to see what leads to it and what follows from it.");
  else update({ focus: view.focus ? 0 : FIRST_HOPS });
}

/** @param {number} by */
function widenFocus(by) {
  if (view.node) update({ focus: Math.max(1, Math.min(view.focus + by, MOST_HOPS)) });
}

/** Those nearest to the middle of the view come first. */
function openAll() {
  const { x1, y1, w, h } = camera.extent();
  /** @param {Point} node */
  const distance = (node) => Math.hypot(node.x - x1 - w / 2, node.y - y1 - h / 2);
  const closed = defined(currentScene()).nodes.filter(
    (node) => node.opens && !node.calls && node.kind !== "frame",
  );
  const keys = closed.sort((a, b) => distance(a) - distance(b)).map((node) => node.id);
  update({ opened: [...new Set([...keys.slice(0, MOST_OPENED), ...frames(), ...view.opened])] });
}

function closeAll() {
  const { aroundSelected, path } = defined(currentScene());
  const closed = [...new Set([...view.closed, ...frames()])];
  update({ opened: path.map(({ id }) => id), closed, ...(aroundSelected.length && { node: "" }) });
}

function frames() {
  return defined(currentScene()).nodes.flatMap((node) => (node.kind === "frame" ? [node.id] : []));
}
