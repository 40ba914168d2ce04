// A report's contents (contents.py), out of the page that holds them.

async function unpacked(id) {
  const packed = await fetch(`data:;base64,${document.getElementById(id).textContent}`);
  return new Response(packed.body.pipeThrough(new DecompressionStream("gzip"))).text();
}

export const contents = JSON.parse(await unpacked("contents"));

const parsed = new Map();
let plotly;

export function pooled(number) {
  if (!parsed.has(number)) parsed.set(number, JSON.parse(contents.pool[number]));
  return parsed.get(number);
}

// Plotly is most of a small report, so it is unpacked only for the first figure.
export function loadPlotly() {
  return (plotly ??= unpacked("plotly").then((textContent) => {
    document.head.append(Object.assign(document.createElement("script"), { textContent }));
    return window.Plotly;
  }));
}

export function nodeAt(step, name) {
  const nodes = pooled(step.nodes);
  return Object.hasOwn(nodes, name) ? pooled(nodes[name]) : null;
}

// The name of the node that stands, in this step, for one of any step.
export function nameAt(step, name) {
  if (!name || nodeAt(step, name)) return name;
  let heir = name;
  for (const { heirs } of contents.steps.slice(0, contents.steps.indexOf(step) + 1))
    if (Object.hasOwn(heirs, heir)) heir = heirs[heir];
  if (nodeAt(step, heir)) return heir;
  const origins = contents.steps.map((each) => nodeAt(each, name)).find(Boolean)?.origins ?? [name];
  const shares = (other) => nodeAt(step, other).origins.some((origin) => origins.includes(origin));
  return Object.keys(pooled(step.nodes)).find(shares) ?? "";
}
