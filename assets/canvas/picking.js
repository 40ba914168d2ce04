// Selecting nodes and opening groups, with the pointer or with keys.

import { defined } from "../lib/assert.js";
import { blur } from "../lib/dom.js";
import { update, view } from "../state/view.js";
import { startBreadcrumbs } from "./breadcrumbs.js";
import { camera, topmost } from "./camera.js";
import { currentScene, selectedElement } from "./canvas.js";
import { FRAME_HEADER, SIGN_WIDTH } from "./labels.js";
import { close, enter, open } from "./navigation.js";
import { headerOf } from "./overlay.js";

/** @type {cytoscape.Core} */
let cy;

/** @param {cytoscape.Core} instance */
export function startPicking(instance) {
  cy = instance;
  listenToTaps(cy, currentScene);
  startBreadcrumbs(cy);
}

/** @param {cytoscape.Core} instance @param {() => Scene | undefined} sceneOf */
export function listenToTaps(instance, sceneOf) {
  instance.on("tap", (event) => onTap(event, sceneOf()));
  instance.on("mousemove", onHover);
}

export function toggleSelected() {
  /** @type {NodeData | undefined} */
  const node = selectedElement().data();
  if (node?.kind === "frame") close(node);
  else if (node?.opens) open(node);
}

/**
 * The nearest node after (1) or before (-1) the selected one, or else the topmost in view.
 * @param {number} by
 */
export function selectNeighbour(by) {
  if (selectedElement().empty()) return visit(topmost(camera.inView()));
  const neighbours = by > 0 ? selectedElement().outgoers("node") : selectedElement().incomers("node");
  visit(
    neighbours
      .nodes()
      .toArray()
      .sort((a, b) => by * (a.position("y") - b.position("y")))[0],
  );
}

/** @param {number} by */
export function selectChange(by) {
  const scene = defined(currentScene());
  const index = scene.changes.indexOf(scene.selected ?? "");
  const id = scene.changes.at(index < 0 ? Math.min(by, 0) : (index + by) % scene.changes.length) ?? "";
  const element = cy.getElementById(id);
  if (element.data("kind") === "group") update({ node: scene.changedInside[id] });
  else visit(element);
}

/** @param {cytoscape.SingularElementArgument | undefined} element */
function visit(element) {
  if (element?.data("name")) update({ node: element.data("name") });
  else if (element?.data("opens")) update({ open: element.id() });
}

/** @param {cytoscape.EventObject} event @param {Scene | undefined} scene */
function onTap(event, scene) {
  blur();
  meaningOf(event, scene).action();
}

/** @param {cytoscape.EventObject} event */
function onHover(event) {
  const { hint = "" } = meaningOf(event, undefined);
  Object.assign(defined(event.cy.container()), { title: hint }).style.cursor = hint ? "pointer" : "";
}

/**
 * What a click here does, and the hint that says so.
 * @param {cytoscape.EventObject} event
 * @param {Scene | undefined} scene
 * @returns {{hint?: string, action: () => unknown}}
 */
function meaningOf({ cy, target, position }, scene) {
  const deselect = () => view.focus || update({ node: "" }); // a stray click does not end the focus
  if (target === cy) return { action: deselect };
  if (target.isEdge()) return { action: () => target.source().data("name") && visit(target.source()) };
  /** @type {NodeData} */
  const node = target.data();
  if (node.kind === "frame") {
    const { left, top, width } = headerOf(target);
    if (position.y - top > FRAME_HEADER)
      return { action: () => (node.name ? update({ node: node.name }) : deselect()) };
    if (left + width - position.x < SIGN_WIDTH)
      return { hint: `Show only ${node.label} (E)`, action: () => enter(node.id) };
    return { hint: `Close ${node.label}`, action: () => close(node, scene) };
  }
  if (node.kind === "op" && node.opens && target.position("x") + node.width / 2 - position.x < SIGN_WIDTH)
    return { hint: "Open its body", action: () => open(node) };
  if (node.kind === "group") return { hint: `Open ${node.label}`, action: () => visit(target) };
  return { hint: node.kind === "port" ? `Go to ${node.name}` : node.name, action: () => visit(target) };
}
