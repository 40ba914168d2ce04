// Makes the canvas hold exactly a scene's nodes and edges, and touches only those that differ.

import { defined } from "../lib/assert.js";
import { setWithoutRestyling } from "./cytoscape_internals.js";
import { lookOf } from "./style.js";

const STRAIGHT = 1.2; // a route that strays less than this from a straight line is drawn as one

/** @param {cytoscape.Core} cy @param {Scene} scene */
export function replaceElements(cy, scene) {
  const wanted = definitionsOf(scene);
  const ids = new Set(wanted.map(({ data }) => data.id));
  cy.elements()
    .filter((element) => !ids.has(element.id()))
    .remove();
  const fresh = [];
  for (const each of wanted) {
    const element = cy.getElementById(each.data.id);
    const signature = JSON.stringify(each.data);
    if (element.empty()) fresh.push({ ...each, scratch: { signature } });
    else if (element.scratch("signature") !== signature) setData(element, each.data, signature);
    const [now, next] = [element.position(), each.position];
    if (now && next && (now.x !== next.x || now.y !== next.y)) element.position(next);
  }
  cy.add(fresh);
  cy.forceRender();
  cy.elements(".selected").removeClass("selected");
  const selected = cy.getElementById(scene.selected ?? "");
  selected.union(selected.connectedEdges()).addClass("selected");
}

/** @param {Scene} scene @returns {{data: NodeData | EdgeData, position?: Point}[]} */
function definitionsOf({ nodes, edges }) {
  const byId = new Map(nodes.map((node) => [node.id, node]));
  return [
    ...nodes.map(({ x, y, ...data }) => ({ data, position: { x, y }, pannable: true })),
    ...edges.map((edge) => ({
      data: edgeData(edge, defined(byId.get(edge.source)), defined(byId.get(edge.target))),
    })),
  ];
}

/**
 * Cytoscape styles an element anew when it is told of new data, so it is not told if only the label differs.
 * @param {cytoscape.SingularElementArgument} element
 * @param {NodeData | EdgeData} data
 * @param {string} signature
 */
function setData(element, data, signature) {
  if (lookOf(element.data()) !== lookOf(data)) element.data(data);
  setWithoutRestyling(element, { data, scratch: { signature } });
}

/**
 * A route is given relative to its ends, so that it follows its nodes while they move.
 * @param {SceneEdge} edge
 * @param {Box} from
 * @param {Box} to
 * @returns {EdgeData}
 */
export function edgeData({ id, source, target, label, points, label_at, is_effect, is_packed }, from, to) {
  const [[x0, y0], [x1, y1]] = [points[0], points[points.length - 1]];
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
    start: endpoint(from, x0, y0),
    end: endpoint(to, x1, y1),
    labelX: label_at ? rounded(label_at[0] - from.x) : 0,
    labelY: label_at ? rounded(label_at[1] - from.y) : 0,
  };
}

/** @param {Box} node @param {number} x @param {number} y */
function endpoint(node, x, y) {
  return `${rounded((100 * (x - node.x)) / node.width)}% ${rounded((100 * (y - node.y)) / node.height)}%`;
}

/** @param {number} number @param {number} [digits] */
function rounded(number, digits = 1) {
  return Number(number.toFixed(digits));
}
