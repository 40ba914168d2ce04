// Turns the picture on the canvas into the next one, keeping the reader's place.
//
// The canvas holds the new graph from the first frame on. Survivors start from where they were, new cards
// grow, and those that are gone live on for a moment as plain elements above it, to merge into their heirs.
// Only what is in view moves.

import {
  camera,
  centredOn,
  lookingAt,
  onScreen,
  opening,
  pinning,
  sees,
  seesWell,
  tidied,
} from "./camera.js";
import { make } from "./dom.js";
import { replaceElements } from "./elements.js";
import { fillOf } from "./style.js";

const DURATION_MS = 460;
const LONGEST_FRAME_MS = 50; // a stall delays the motion, and does not swallow it
const SLACK = 80;
const TOO_FAR = 0.45; // below this zoom, the camera closes in on what is selected
const reducedMotion = matchMedia("(prefers-reduced-motion: reduce)");

let motion = null;

export function isMoving() {
  return motion !== null;
}

// `intent` may name a card to `reveal`, a `toggled` group and an `anchor` to hold, or ask to `seekChange`.
// It also says if the reader `enters` a group, or `refocuses` on another neighbourhood.
export function show(cy, scene, intent, whenDone) {
  const interrupted = stop();
  const cards = new Map(scene.cards.map((card) => [card.id, card]));
  const [old, was] = [cardsOn(cy), camera.pose()];
  interrupted?.draw(1);
  // The reader's place is where an interrupted move was heading, for the cards as for the camera.
  const [settled, goal] = [interrupted ? cardsOn(cy) : old, camera.pose()];
  cy.batch(() => replaceElements(cy, scene));

  const shift = scene.continues && !intent.enters ? shiftOf(settled, cards, scene, intent, goal) : null;
  const shifted = (pose) => pinning(pose.zoom, shift, pose.pan);
  const to = destination(shift ? shifted(goal) : opening(scene), cards, scene, intent);
  if (!shift || reducedMotion.matches) {
    cy.viewport(to);
    return whenDone();
  }
  const from = shifted(was);
  for (const card of old.values()) Object.assign(card, { x: card.x + shift.x, y: card.y + shift.y });
  const isSeen = (card) => sees(from, card, SLACK) || sees(to, card, SLACK);
  const gone = [...old.values()].filter((card) => !cards.has(card.id) && isSeen(card));
  const growing = cy.nodes().filter((node) => !old.has(node.id()) && isSeen(cards.get(node.id())));
  // Each part draws its share of the motion at a time t from 0 to 1.
  const parts = [
    travel(cy, from, to),
    ...glides(cy, old, scene, isSeen),
    ...gone.map((card) => ghost(card, cards.get(scene.mergesInto[card.id]))),
    fadeIn(growing.connectedEdges()),
  ].filter(Boolean);
  cy.viewport(from);
  if (!parts.length) return whenDone();
  const draw = (t) => cy.batch(() => parts.forEach((part) => part(t)));
  draw(0);
  cy.elements().boundingBox(); // styles and routes the new elements now, or the motion would begin with a jump
  run(draw, whenDone);
}

function travel(cy, from, to) {
  if (JSON.stringify(from) === JSON.stringify(to)) return null;
  return (t) => cy.viewport({ zoom: mix(from.zoom, to.zoom, t), pan: between(from.pan, to.pan, t) });
}

function fadeIn(edges) {
  return edges.empty() ? null : (t) => (t < 1 ? edges.style("opacity", t * t) : edges.removeStyle());
}

// How far the card that the reader is looking at has moved in the picture. The camera moves with it.
function shiftOf(old, cards, scene, { toggled, anchor, reveal }, pose) {
  const top = (card) => ({ x: card.x, y: card.y - card.height / 2 });
  const difference = (a, b) => ({ x: b.x - a.x, y: b.y - a.y });
  if (old.has(toggled) && cards.has(toggled))
    return difference(top(old.get(toggled)), top(cards.get(toggled)));
  if (reveal && old.has(reveal)) return difference(old.get(reveal), cards.get(reveal));
  if (!reveal && old.has(anchor) && scene.selected)
    return difference(old.get(anchor), cards.get(scene.selected));
  const heirOf = (card) => cards.get(card.id) ?? cards.get(scene.mergesInto[card.id]);
  const candidates = [...old.values()].filter((card) => heirOf(card) && card.kind !== "port");
  // Best is the topmost survivor in view, then a card in view that merges, then the nearest out of view.
  const rank = (card) =>
    (seesWell(pose, card) ? 0 : 1e6) + (cards.has(card.id) ? 0 : 1e3) + Math.abs(onScreen(pose, card).y);
  const held = candidates.reduce((a, b) => (rank(b) < rank(a) ? b : a), candidates[0]);
  return held ? difference(top(held), top(heirOf(held))) : null;
}

function destination(pose, cards, scene, { reveal, seekChange, toggled, refocuses }) {
  if (refocuses) return centredOn(cards.get(scene.selected), scene);
  if (reveal) {
    const isClear = pose.zoom >= TOO_FAR && seesWell(pose, cards.get(reveal));
    return isClear ? pose : lookingAt(pose, cards.get(reveal), scene);
  }
  if (scene.selected || toggled) return pose;
  const changes = seekChange ? scene.changes.map((id) => cards.get(id)).filter(Boolean) : [];
  const rest = seekChange ? tidied(pose, scene) : pose;
  return !changes.length || changes.some((card) => seesWell(rest, card))
    ? rest
    : lookingAt(pose, changes[0], scene);
}

function* glides(cy, old, scene, isSeen) {
  for (const card of scene.cards) {
    const survivor = old.get(card.id);
    const parent = old.get(scene.growsFrom[card.id]);
    // A Cast grows where it stands, and not out of the neighbour whose origins it borrows.
    const isBorrowed = parent && !scene.mergesInto[parent.id] && card.marks.added;
    const start = survivor ?? {
      ...(parent && !isBorrowed ? parent : card),
      width: card.width * 0.3,
      height: card.height * 0.3,
    };
    const isFrame = start.kind === "frame" || card.kind === "frame"; // only frames stretch
    const resizes = !survivor || (isFrame && (start.width !== card.width || start.height !== card.height));
    const moves = Math.hypot(start.x - card.x, start.y - card.y) > 0.5;
    if (!(resizes || moves) || !(isSeen(start) || isSeen(card))) continue;
    const node = cy.getElementById(card.id);
    yield (t) => {
      node.position(between(start, card, t));
      if (t === 1) return node.removeStyle();
      if (resizes)
        node.style({ width: mix(start.width, card.width, t), height: mix(start.height, card.height, t) });
      if (!survivor) node.style("opacity", t);
    };
  }
}

function ghost(card, heir) {
  const element = make(`div.ghost.ghost-${card.kind}`, {}, card.label);
  Object.assign(element.style, {
    width: `${card.width}px`,
    height: `${card.height}px`,
    background: fillOf(card),
  });
  document.getElementById("ghosts").append(element);
  return (t) => {
    if (t === 1) return element.remove();
    const pose = camera.pose();
    const { x, y } = onScreen(pose, between(card, heir ?? card, t));
    element.style.transform = `translate(${x}px, ${y}px) translate(-50%, -50%) scale(${pose.zoom * (1 - 0.35 * t)})`;
    element.style.opacity = heir ? 1 - t ** 3 : 1 - t;
  };
}

function run(draw, whenDone) {
  let elapsed = 0;
  let last = performance.now();
  const frame = (now) => {
    elapsed += Math.max(0, Math.min(now - last, LONGEST_FRAME_MS));
    last = now;
    if (elapsed >= DURATION_MS) {
      stop().draw(1);
      return whenDone();
    }
    draw((1 - Math.cos((Math.PI * elapsed) / DURATION_MS)) / 2);
    motion.request = requestAnimationFrame(frame);
  };
  motion = { draw, request: requestAnimationFrame(frame) };
  document.body.dataset.moving = "true";
}

function stop() {
  const stopped = motion;
  cancelAnimationFrame(motion?.request);
  motion = null;
  delete document.body.dataset.moving;
  return stopped;
}

function cardsOn(cy) {
  const cardOf = (node) => ({
    ...node.data(),
    ...node.position(),
    width: node.width(),
    height: node.height(),
  });
  return new Map(cy.nodes().map((node) => [node.id(), cardOf(node)]));
}

function mix(a, b, t) {
  return t === 1 ? b : a + (b - a) * t;
}

function between(a, b, t) {
  return { x: mix(a.x, b.x, t), y: mix(a.y, b.y, t) };
}
