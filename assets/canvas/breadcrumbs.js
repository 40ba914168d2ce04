// The bar above the graph that says where the user is: model › layer.0 › attention › MatMul.

import { make, query } from "../lib/dom.js";
import { status } from "../state/status.js";
import { camera } from "./camera.js";
import { currentScene, onScene } from "./canvas.js";
import { MOST_HOPS } from "./navigation.js";

const EYE_LEVEL = 0.35; // with nothing selected, the crumbs are of what is this far down the canvas

const bar = make("nav", { id: "crumbs", ariaLabel: "Breadcrumbs" });
let shown = "";

/**
 * @typedef {object} Item
 * @property {string} label
 * @property {string} className
 * @property {string} [title]
 * @property {string} [command] makes it a button
 * @property {string | number} [argument]
 * @property {boolean} [disabled]
 */

/** @param {cytoscape.Core} cy */
export function startBreadcrumbs(cy) {
  query("#stage").append(bar);
  onScene(refresh);
  cy.on("viewport", refresh);
}

function refresh() {
  const scene = currentScene();
  if (!scene) return;
  const selected = scene.nodes.find((node) => node.id === scene.selected);
  const below = scene.hops ? [] : framesAround(selected?.frame ?? frameInView(scene), scene);
  const levels = [
    { id: "", label: status.name },
    ...scene.path.slice(0, scene.hops ? -1 : undefined),
    ...below,
  ];
  /** @type {Item[]} */
  const crumbs = levels.map(({ id, label }) => ({
    label,
    title: id ? `Show only ${label}` : "Show the whole graph",
    command: "enter",
    argument: id,
    className: id === scene.inside && !scene.hops ? "crumb here" : "crumb",
  }));
  if (selected) crumbs.push({ label: selected.label, title: selected.name, className: "crumb" });
  const parts = [...crumbs, ...toolsFor(scene, selected)];
  if (JSON.stringify(parts) === shown) return;
  shown = JSON.stringify(parts);
  bar.replaceChildren(...(parts.length > 1 ? parts.map(element) : []));
}

/** @param {Scene} scene @param {SceneNode | undefined} selected @returns {Item[]} */
function toolsFor({ nodes, hops, inside }, selected) {
  /** @param {string} label @param {string} title @param {string} command */
  const tool = (label, title, command) => ({ label, title, command, className: "tool" });
  if (hops)
    return [
      { ...tool("−", "Narrow the focus ([)", "widenFocus"), argument: -1, disabled: hops <= 1 },
      { label: `within ${hops} ${hops > 1 ? "edges" : "edge"}`, className: "reach" },
      { ...tool("+", "Widen the focus (])", "widenFocus"), argument: 1, disabled: hops >= MOST_HOPS },
      tool("Leave focus", "Show the graph around it again (X)", "toggleFocus"),
    ];
  const hasClosed = nodes.some((node) => node.opens && node.kind !== "frame");
  const hasOpen = nodes.some((node) => node.kind === "frame");
  return [
    inside && tool("Up", "Up one level (U)", "leave"),
    selected && tool("Focus", "Show only this node’s neighbourhood (X)", "toggleFocus"),
    hasClosed && tool("Open all", "Open one more level (A)", "openAll"),
    hasOpen && tool("Close all", "Close all groups (C)", "closeAll"),
  ].flatMap((each) => each || []);
}

/** @param {Scene} scene */
function frameInView({ nodes }) {
  const { x1, y1, w, h } = camera.extent();
  const [x, y] = [x1 + w / 2, y1 + EYE_LEVEL * h];
  /** @param {SceneNode} node */
  const holds = (node) => Math.abs(node.x - x) < node.width / 2 && Math.abs(node.y - y) < node.height / 2;
  return nodes.filter((node) => node.kind === "frame" && holds(node)).sort((a, b) => b.depth - a.depth)[0]
    ?.id;
}

/** @param {string | undefined} id @param {Scene} scene @returns {SceneNode[]} */
function framesAround(id, scene) {
  const frame = id && scene.nodes.find((node) => node.id === id);
  return frame ? [...framesAround(frame.frame, scene), frame] : [];
}

/** @param {Item} item */
function element({ label, title = "", command, argument, disabled, className }) {
  if (!command) return make("span", { title, className }, label);
  const made = make("button", { title, className, disabled }, label);
  Object.assign(made.dataset, { command, argument: JSON.stringify(argument ?? null) });
  return made;
}
