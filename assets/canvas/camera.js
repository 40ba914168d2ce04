// Where the canvas looks. A pose is {zoom, pan}, and a node at (x, y) shows at pan + zoom × (x, y).

import { defined } from "../lib/assert.js";
import { query } from "../lib/dom.js";

const MARGIN = 44; // clear of the breadcrumbs
const READABLE = 0.8; // below this zoom, labels are hard to read
const SIDE = 56; // taken by the tools on the left, and the minimap on the right

/** @type {cytoscape.Core} */
let cy;

export const camera = {
  resize: () => void cy.resize(),
  extent: () => cy.extent(),
  pose: () => ({ zoom: cy.zoom(), pan: { ...cy.pan() } }),
  inView: () =>
    cy
      .nodes("[kind != 'frame']")
      .filter((node) => isVisible(camera.pose(), { ...node.data(), ...node.position() })),
};

/** @param {cytoscape.Core} instance @param {() => cytoscape.NodeCollection} selectedElement */
export function startCamera(instance, selectedElement) {
  cy = instance;
  const stage = query("#stage");
  listenToWheel(cy, stage);
  new ResizeObserver(() => resize(selectedElement()[0])).observe(stage);
}

/**
 * What is in the middle stays there as the canvas gets wider or narrower, and the selection stays in view.
 * @param {cytoscape.NodeSingular | undefined} selected
 */
function resize(selected) {
  const width = cy.width();
  const wasSeen = selected && isWellInView(camera.pose(), selected.position());
  cy.resize();
  const below = wasSeen ? selected.renderedPosition().y + MARGIN + 1 - cy.height() : 0;
  if (width) cy.panBy({ x: Math.round((cy.width() - width) / 2), y: -Math.max(0, Math.round(below)) });
}

/** @param {cytoscape.Core} instance @param {HTMLElement} element */
export function listenToWheel(instance, element) {
  element.addEventListener("wheel", (event) => onWheel(instance, event), { capture: true, passive: false });
}

/**
 * As in a document: the wheel scrolls, and a pinch or Ctrl+wheel zooms.
 * @param {cytoscape.Core} cy
 * @param {WheelEvent} event
 */
function onWheel(cy, event) {
  event.preventDefault();
  event.stopPropagation();
  const unit = event.deltaMode ? 30 : 1;
  const [across, down] = event.shiftKey ? [event.deltaX || event.deltaY, 0] : [event.deltaX, event.deltaY];
  if (!event.ctrlKey && !event.metaKey) return cy.panBy({ x: -across * unit, y: -down * unit });
  const { left, top } = defined(cy.container()).getBoundingClientRect();
  const amount = Math.max(-25, Math.min(event.deltaY * unit, 25));
  const renderedPosition = { x: event.clientX - left, y: event.clientY - top };
  cy.zoom({ level: cy.zoom() * Math.exp(-amount / 100), renderedPosition });
}

/** @param {cytoscape.NodeCollection} elements */
export function topmost(elements) {
  return elements.toArray().sort((a, b) => a.position("y") - b.position("y"))[0];
}

/** @param {number} factor */
export function zoom(factor) {
  cy.zoom({ level: cy.zoom() * factor, renderedPosition: middle() });
}

export function fit() {
  cy.fit(undefined, MARGIN);
  if (cy.zoom() > 1) zoom(1 / cy.zoom());
}

/** @param {Pose} pose @param {Point} point */
export function onScreen({ zoom, pan }, { x, y }) {
  return { x: pan.x + zoom * x, y: pan.y + zoom * y };
}

/**
 * Whether the node's box, grown by `slack` pixels, meets the canvas. A negative slack asks for more than a
 * sliver.
 * @param {Pose} pose
 * @param {Box} node
 * @param {number} [slack]
 */
export function isVisible(pose, node, slack = 0) {
  const { x, y } = onScreen(pose, node);
  const [across, down] = [node.width, node.height].map((size) => (size * pose.zoom) / 2 + slack);
  return x + across > 0 && x - across < cy.width() && y + down > 0 && y - down < cy.height();
}

/** @param {Pose} pose @param {Point} node */
export function isWellInView(pose, node) {
  return isVisible(pose, { ...node, width: 0, height: 0 }, -MARGIN);
}

/**
 * The pose in which a point of the picture shows at a point of the canvas.
 * @param {number} zoom
 * @param {Point} point
 * @param {Point} at
 */
export function poseWithPointAt(zoom, point, at) {
  return { zoom, pan: { x: at.x - zoom * point.x, y: at.y - zoom * point.y } };
}

/**
 * A small graph is shown whole. A large one is shown from its input, at a size that can be read.
 * @param {Scene} scene
 */
export function initialPose(scene) {
  const pose = fromTheTop(scene);
  const solid = scene.nodes.filter((node) => node.kind === "op" || node.kind === "group");
  if (!solid.length || solid.some((node) => isWellInView(pose, node))) return pose;
  const first = solid.reduce((a, b) => (b.y < a.y ? b : a)); // below the input, a wide frame is empty
  return lookingAt(pose, first, scene);
}

/** @param {Scene} scene */
function fromTheTop(scene) {
  const first = scene.nodes.reduce(
    (a, b) => (b.y < a.y && a.kind !== "boundary" ? b : a),
    scene.nodes[0],
  ) ?? { x: 0, y: 0 };
  const top = first.y < cy.height() / 2 ? 0 : first.y - MARGIN;
  return clamped(
    poseWithPointAt(readableZoom(scene), { x: first.x, y: top }, { x: cy.width() / 2, y: MARGIN }),
    scene,
  );
}

/** @param {Point} node @param {Scene} scene */
export function centredOn(node, scene) {
  return clamped(poseWithPointAt(readableZoom(scene), node, middle()), scene);
}

/**
 * The zoom that shows all of the picture, or else all of its width, if that leaves it readable.
 * @param {Scene} scene
 */
function readableZoom({ width, height }) {
  const across = Math.min(1, (cy.width() - 2 * SIDE) / width);
  const whole = Math.min(across, (cy.height() - 2 * MARGIN) / height);
  return [whole, across].find((zoom) => zoom >= READABLE) ?? 1;
}

function middle() {
  return { x: cy.width() / 2, y: cy.height() / 2 };
}

/** @param {Pose} pose @param {Box} node @param {Scene} scene */
export function lookingAt(pose, node, scene) {
  const top = { x: node.x, y: node.y - node.height / 2 };
  return clamped(
    poseWithPointAt(Math.max(pose.zoom, READABLE), top, { x: cy.width() / 2, y: cy.height() * 0.36 }),
    scene,
  );
}

/**
 * Wastes no room beyond the picture's edges, and centres it where it fits.
 * @param {Pose} pose
 * @param {Scene} scene
 */
export function clamped({ zoom, pan }, scene) {
  /** @param {number} offset @param {number} size @param {number} room @param {number} margin */
  const along = (offset, size, room, margin) => {
    const spare = room - zoom * size;
    return spare >= 2 * margin - 1 ? spare / 2 : Math.max(spare - margin, Math.min(offset, margin));
  };
  const x = along(pan.x, scene.width, cy.width(), SIDE);
  const y = along(pan.y, scene.height, cy.height(), MARGIN);
  return { zoom, pan: { x: Math.round(x), y: Math.round(y) } };
}
