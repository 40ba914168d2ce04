// Turns the picture on the canvas into the next one, keeping the user's place.
//
// The canvas holds the new graph from the first frame on. Survivors start from where they were, new nodes
// grow, and those that are gone live on for a moment as plain elements above it, to merge into their
// successors. Only what is in view moves.

import { defined } from "../lib/assert.js";
import { make, query } from "../lib/dom.js";
import {
  camera,
  centredOn,
  clamped,
  initialPose,
  isVisible,
  isWellInView,
  lookingAt,
  onScreen,
  poseWithPointAt,
} from "./camera.js";
import { replaceElements } from "./elements.js";
import { fillOf } from "./style.js";

const DURATION_MS = 460;
const LONGEST_FRAME_MS = 50; // a stall delays the animation, and does not swallow it
const SLACK = 80;
const TOO_FAR = 0.45; // below this zoom, the camera closes in on what is selected
const reducedMotion = matchMedia("(prefers-reduced-motion: reduce)");

/** @typedef {(t: number) => void} Tween Draws its share of the animation at a time from 0 to 1. */
/** @typedef {Map<string, SceneNode>} NodesById */

/** @type {{draw: Tween, request: number} | null} */
let animation = null;

export function isAnimating() {
  return animation !== null;
}

/** @param {cytoscape.Core} cy @param {Scene} scene @param {Intent} intent @param {() => void} whenDone */
export function show(cy, scene, intent, whenDone) {
  const interrupted = stop();
  const nodes = new Map(scene.nodes.map((node) => [node.id, node]));
  const [old, was] = [nodesOn(cy), camera.pose()];
  interrupted?.draw(1);
  // The user's place is where an interrupted move was heading, for the nodes as for the camera.
  const [settled, goal] = [interrupted ? nodesOn(cy) : old, camera.pose()];
  cy.batch(() => replaceElements(cy, scene));

  const shift = scene.continues && !intent.enters ? shiftOf(settled, nodes, scene, intent, goal) : null;
  const to = destination(
    shift ? poseWithPointAt(goal.zoom, shift, goal.pan) : initialPose(scene),
    nodes,
    scene,
    intent,
  );
  if (!shift || reducedMotion.matches) {
    cy.viewport(to);
    return whenDone();
  }
  const from = poseWithPointAt(was.zoom, shift, was.pan);
  for (const node of old.values()) Object.assign(node, { x: node.x + shift.x, y: node.y + shift.y });
  /** @param {Box} node */
  const isSeen = (node) => isVisible(from, node, SLACK) || isVisible(to, node, SLACK);
  const gone = [...old.values()].filter((node) => !nodes.has(node.id) && isSeen(node));
  const growing = cy.nodes().filter((each) => !old.has(each.id()) && isSeen(defined(nodes.get(each.id()))));
  const parts = [
    travel(cy, from, to),
    ...glides(cy, old, scene, isSeen),
    ...gone.map((node) => ghost(node, nodes.get(scene.mergesInto[node.id]))),
    fadeIn(growing.connectedEdges()),
  ].filter((part) => part !== null);
  cy.viewport(from);
  if (!parts.length) return whenDone();
  /** @type {Tween} */
  const draw = (t) =>
    cy.batch(() => {
      for (const part of parts) part(t);
    });
  draw(0);
  // Styles and routes the new elements now, or the animation would begin with a jump.
  cy.elements().boundingBox();
  run(draw, whenDone);
}

/** @param {cytoscape.Core} cy @param {Pose} from @param {Pose} to @returns {Tween | null} */
function travel(cy, from, to) {
  if (JSON.stringify(from) === JSON.stringify(to)) return null;
  return (t) => cy.viewport({ zoom: mix(from.zoom, to.zoom, t), pan: between(from.pan, to.pan, t) });
}

/** @param {cytoscape.EdgeCollection} edges @returns {Tween | null} */
function fadeIn(edges) {
  return edges.empty() ? null : (t) => (t < 1 ? edges.style("opacity", t * t) : edges.removeStyle());
}

/**
 * How far the node that the user is looking at has moved in the picture. The camera moves with it.
 * @param {NodesById} old
 * @param {NodesById} nodes
 * @param {Scene} scene
 * @param {Intent} intent
 * @param {Pose} pose
 */
function shiftOf(old, nodes, scene, { toggled, anchor, reveal }, pose) {
  /** @param {Box} node */
  const top = (node) => ({ x: node.x, y: node.y - node.height / 2 });
  /** @param {Point} a @param {Point} b */
  const difference = (a, b) => ({ x: b.x - a.x, y: b.y - a.y });
  const [wasToggled, isToggled] = [old.get(toggled), nodes.get(toggled)];
  if (wasToggled && isToggled) return difference(top(wasToggled), top(isToggled));
  const [was, is] = [old.get(reveal || anchor), nodes.get(reveal || (scene.selected ?? ""))];
  if (was && is) return difference(was, is);
  /** @param {SceneNode} node */
  const successorOf = (node) => nodes.get(node.id) ?? nodes.get(scene.mergesInto[node.id]);
  const candidates = [...old.values()].filter((node) => successorOf(node) && node.kind !== "port");
  /**
   * Best is the topmost survivor in view, then a node in view that merges, then the nearest out of view.
   * @param {SceneNode} node
   */
  const rank = (node) =>
    (isWellInView(pose, node) ? 0 : 1e6) + (nodes.has(node.id) ? 0 : 1e3) + Math.abs(onScreen(pose, node).y);
  const held = candidates.reduce((a, b) => (rank(b) < rank(a) ? b : a), candidates[0]);
  return held ? difference(top(held), top(defined(successorOf(held)))) : null;
}

/** @param {Pose} pose @param {NodesById} nodes @param {Scene} scene @param {Intent} intent */
function destination(pose, nodes, scene, { reveal, seekChange, toggled, refocuses }) {
  if (refocuses) return centredOn(defined(nodes.get(scene.selected ?? "")), scene);
  const revealed = nodes.get(reveal);
  if (revealed) {
    const isClear = pose.zoom >= TOO_FAR && isWellInView(pose, revealed);
    return isClear ? pose : lookingAt(pose, revealed, scene);
  }
  if (scene.selected || toggled) return pose;
  const changes = seekChange ? scene.changes.flatMap((id) => nodes.get(id) ?? []) : [];
  const rest = seekChange ? clamped(pose, scene) : pose;
  return !changes.length || changes.some((node) => isWellInView(rest, node))
    ? rest
    : lookingAt(pose, changes[0], scene);
}

/**
 * @param {cytoscape.Core} cy
 * @param {NodesById} old
 * @param {Scene} scene
 * @param {(box: Box) => boolean} isSeen
 * @returns {Generator<Tween>}
 */
function* glides(cy, old, scene, isSeen) {
  for (const node of scene.nodes) {
    const survivor = old.get(node.id);
    const parent = old.get(scene.growsFrom[node.id]);
    // A Cast grows where it stands, and not out of the neighbour whose origins it borrows.
    const isBorrowed = parent && !scene.mergesInto[parent.id] && node.marks.added;
    const start = survivor ?? {
      ...(parent && !isBorrowed ? parent : node),
      width: node.width * 0.3,
      height: node.height * 0.3,
    };
    const isFrame = start.kind === "frame" || node.kind === "frame"; // only frames stretch
    const resizes = !survivor || (isFrame && (start.width !== node.width || start.height !== node.height));
    const moves = Math.hypot(start.x - node.x, start.y - node.y) > 0.5;
    if (!(resizes || moves) || !(isSeen(start) || isSeen(node))) continue;
    const element = cy.getElementById(node.id);
    yield (t) => {
      element.position(between(start, node, t));
      if (t === 1) return element.removeStyle();
      if (resizes)
        element.style({ width: mix(start.width, node.width, t), height: mix(start.height, node.height, t) });
      if (!survivor) element.style("opacity", t);
    };
  }
}

/** @param {SceneNode} node @param {SceneNode | undefined} successor @returns {Tween} */
function ghost(node, successor) {
  const element = make(`div.ghost.ghost-${node.kind}`, {}, node.label);
  Object.assign(element.style, {
    width: `${node.width}px`,
    height: `${node.height}px`,
    background: fillOf(node),
  });
  query("#ghosts").append(element);
  return (t) => {
    if (t === 1) return element.remove();
    const pose = camera.pose();
    const { x, y } = onScreen(pose, between(node, successor ?? node, t));
    const scale = pose.zoom * (1 - 0.35 * t);
    element.style.transform = `translate(${x}px, ${y}px) translate(-50%, -50%) scale(${scale})`;
    element.style.opacity = String(successor ? 1 - t ** 3 : 1 - t);
  };
}

/** @param {Tween} draw @param {() => void} whenDone */
function run(draw, whenDone) {
  let elapsed = 0;
  let last = performance.now();
  /** @param {number} now */
  const frame = (now) => {
    elapsed += Math.max(0, Math.min(now - last, LONGEST_FRAME_MS));
    last = now;
    if (elapsed >= DURATION_MS) {
      stop()?.draw(1);
      return whenDone();
    }
    draw((1 - Math.cos((Math.PI * elapsed) / DURATION_MS)) / 2);
    animation = { draw, request: requestAnimationFrame(frame) };
  };
  animation = { draw, request: requestAnimationFrame(frame) };
  document.body.dataset.moving = "true";
}

function stop() {
  const stopped = animation;
  if (animation) cancelAnimationFrame(animation.request);
  animation = null;
  delete document.body.dataset.moving;
  return stopped;
}

/** @param {cytoscape.Core} cy @returns {NodesById} */
function nodesOn(cy) {
  /** @param {cytoscape.NodeSingular} element @returns {SceneNode} */
  const asDrawn = (element) => ({
    ...element.data(),
    ...element.position(),
    width: element.width(),
    height: element.height(),
  });
  return new Map(cy.nodes().map((element) => [element.id(), asDrawn(element)]));
}

/** @param {number} a @param {number} b @param {number} t */
function mix(a, b, t) {
  return t === 1 ? b : a + (b - a) * t;
}

/** @param {Point} a @param {Point} b @param {number} t */
function between(a, b, t) {
  return { x: mix(a.x, b.x, t), y: mix(a.y, b.y, t) };
}
