// A report's inspector and its search, from what nodes.py says of each node.

import { element } from "./report_panels.js";
import { nearestFirst, nodeAt, pooled } from "./unpacking.js";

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
 * Nodes of every step, so that one which was fused away is found too. It leads to the nearest that has it.
 * @param {string} query
 * @param {ReportStep} shown
 */
export function results(query, shown) {
  const words = query.toLowerCase().split(/\s+/).filter(Boolean);
  /** @type {Map<string, {node: ReportNode, step: ReportStep}>} */
  const found = new Map();
  for (const step of words.length ? nearestFirst(shown) : [])
    for (const [name, number] of Object.entries(pooled(step.nodes))) {
      const node = pooled(number);
      if (!found.has(name) && words.every((word) => matches(node, word))) found.set(name, { node, step });
    }
  const bare = words.map((word) => word.replace(/^(op|name):/, ""));
  /** @param {[string, {node: ReportNode}]} entry */
  const isExact = ([name, { node }]) =>
    Number([name, node.op].some((each) => bare.includes(each.toLowerCase())));
  const buttons = [...found]
    .sort((a, b) => isExact(b) - isExact(a))
    .slice(0, MOST_RESULTS)
    .map(([name, { node, step }]) => {
      const when = step === shown ? "" : element("span", "tag figure", `in ${step.name}`);
      const parts = [element("strong", "", node.op), element("span", "result-name muted", name), when];
      return element("button", "result", parts, { node: name, step: step.name });
    });
  return words.length && !found.size ? element("small", "results-hint", "No node matches.") : buttons;
}

/**
 * As in the page, a word such as `op:conv` looks at one field, and any other word at all.
 * @param {ReportNode} node
 * @param {string} word
 */
function matches({ searched }, word) {
  const [field] = word.split(":");
  const isNarrow = word.includes(":") && Object.hasOwn(searched, field);
  const text = isNarrow ? word.slice(field.length + 1) : word;
  const ours = text.replace(/^fp(16|32)$/, "f$1").replaceAll("×", "x");
  const texts = isNarrow ? [searched[field]] : Object.values(searched);
  return texts.some((each) => each && (each.includes(text) || each.includes(ours)));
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
