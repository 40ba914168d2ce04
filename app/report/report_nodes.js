// A report's inspector and its search, from what nodes.py says of each node.

import { element } from "./report_panels.js";
import { contents, nodeAt, pooled } from "./unpacking.js";

const MOST_RESULTS = 50;
const HOW_TO_READ = [
  "Press → and ← to step. Click a node for its descriptors before and after the step.",
  "Click a group to enter it, or double-click a node with a body. Ctrl and the wheel zoom.",
  "This file holds no weights, and asks nothing of any server.",
];

/** @param {ReportStep} step @param {string} name */
export function inspector(step, name) {
  const node = nodeAt(step, name);
  if (!node)
    return element(
      "div",
      "inspector-head",
      HOW_TO_READ.map((text) => element("p", "muted", text)),
    );
  const head = [
    element("div", "inspector-title", element("h2", "", node.op)),
    element("div", "node-name", name),
  ];
  const origins =
    node.origins.length > 1 ? node.origins.map((each) => element("div", "node-name muted", each)) : [];
  return [
    element("div", "inspector-head", head),
    section(
      "Outputs",
      node.outputs.map((each) => tensor(element("span", "muted clipped", each.name), each)),
    ),
    section("Inputs", node.inputs.map(input)),
    section("Placement", facts(node.placement)),
    section("Attributes", facts(node.attributes)),
    section("Made from", origins),
  ];
}

/**
 * Nodes of every step, so that one which was fused away is found too.
 * @param {string} query
 */
export function results(query) {
  const words = query.trim().toLowerCase();
  /** @type {Map<string, string>} Each node's op. */
  const found = new Map();
  for (const step of words ? contents.steps : [])
    for (const [name, number] of Object.entries(pooled(step.nodes))) {
      if (found.size === MOST_RESULTS) break;
      const { op } = pooled(number);
      if (`${op} ${name}`.toLowerCase().includes(words)) found.set(name, found.get(name) ?? op);
    }
  /** @param {[string, string]} entry */
  const result = ([name, op]) =>
    element("button", "result", [element("strong", "", op), element("span", "clipped muted", name)], {
      node: name,
    });
  return words && !found.size ? element("small", "results-hint", "No node matches.") : [...found].map(result);
}

/** @param {ReportNode["inputs"][number]} each */
function input(each) {
  if (!each.isWeight) return tensor(element("button", "link clipped", each.name, { node: each.name }), each);
  return tensor([element("span", "muted clipped", each.name), element("span", "tag", "weight")], each);
}

/** @param {Part} head @param {{fields: Pooled<Part>}} tensor */
function tensor(head, { fields }) {
  return element("div", "tensor", [element("div", "tensor-head", head), pooled(fields)]);
}

/** @param {Record<string, string>} values */
function facts(values) {
  const rows = Object.entries(values).filter(([, value]) => value);
  const pairs = rows.map(([name, value]) => [element("dt", "", name), element("dd", "", value)]);
  return pairs.length ? [element("dl", "facts", pairs)] : [];
}

/** @param {string} title @param {Part[]} parts */
function section(title, parts) {
  return parts.length ? element("section", "section", [element("h3", "", title), parts]) : [];
}
