// Makes the canvas hold exactly a scene's cards and edges, and touches only those that differ.

import { lookOf } from "./style.js";

const STRAIGHT = 1.2; // a route that strays less than this from a straight line is drawn as one

export function replaceElements(cy, scene) {
  const cards = new Map(scene.cards.map((card) => [card.id, card]));
  const wanted = [
    ...scene.cards.map(({ x, y, ...data }) => ({ group: "nodes", data, position: { x, y }, pannable: true })),
    ...scene.edges.map((edge) => ({ group: "edges", data: edgeData(edge, cards) })),
  ];
  const ids = new Set(wanted.map(({ data }) => data.id));
  cy.elements()
    .filter((element) => !ids.has(element.id()))
    .remove();
  const fresh = [];
  for (const each of wanted) {
    const element = cy.getElementById(each.data.id);
    const signature = JSON.stringify(each.data);
    if (element.empty()) fresh.push({ ...each, scratch: { signature } });
    else if (element.scratch("signature") !== signature) refill(element, each.data, signature);
    const [now, wish] = [element.position(), each.position];
    if (now && wish && (now.x !== wish.x || now.y !== wish.y)) element.position(wish);
  }
  cy.add(fresh);
  cy.forceRender();
  cy.elements(".selected").removeClass("selected");
  const selected = cy.getElementById(scene.selected ?? "");
  selected.union(selected.connectedEdges()).addClass("selected");
}

// Cytoscape styles an element anew when it is told of new data, so it is not told if only the face differs.
function refill(element, data, signature) {
  if (lookOf(element.data()) === lookOf(data)) Object.assign(element.data(), data);
  else element.data(data);
  element.scratch().signature = signature;
}

// A route is given relative to its ends, so that it follows its nodes while they move.
function edgeData({ id, source, target, label, points, label_at, is_effect, is_packed }, cards) {
  const [[x0, y0], [x1, y1]] = [points[0], points.at(-1)];
  const length = Math.hypot(x1 - x0, y1 - y0) || 1;
  const [ux, uy] = [(x1 - x0) / length, (y1 - y0) / length];
  const controls = points.slice(1, -1);
  const distances = controls.map(([x, y]) => rounded((y - y0) * ux - (x - x0) * uy));
  const isCurved = distances.some((distance) => Math.abs(distance) > STRAIGHT);
  const weights = controls.map(([x, y]) => rounded(((x - x0) * ux + (y - y0) * uy) / length, 4));
  return {
    id,
    source,
    target,
    label,
    isEffect: is_effect,
    isPacked: is_packed,
    isCurved,
    weights: isCurved ? weights : [0.5],
    distances: isCurved ? distances : [0],
    start: endpoint(cards.get(source), x0, y0),
    end: endpoint(cards.get(target), x1, y1),
    labelX: label_at ? rounded(label_at[0] - cards.get(source).x) : 0,
    labelY: label_at ? rounded(label_at[1] - cards.get(source).y) : 0,
  };
}

function endpoint(card, x, y) {
  return `${rounded((100 * (x - card.x)) / card.width)}% ${rounded((100 * (y - card.y)) / card.height)}%`;
}

function rounded(number, digits = 1) {
  return Number(number.toFixed(digits));
}
