// How cards and edges look. Cytoscape draws a card's box and title; the rest of its face is a small SVG.

const SMALL_FONT = 11;
const BLEED = 12; // badges stand this far out of a card

// Each mark's sign and colour, the gravest first.
export const MARKS = {
  invalid: ["!", "error"],
  warning: ["△", "warning"],
  added: ["+", "added"],
  removed: ["−", "removed"],
  changed: ["~", "changed"],
  uninferred: ["?", "faint"],
  host: ["H", "muted"],
};

const known = new Map();
const ruler = document.createElement("canvas").getContext("2d");

// A colour or font of the theme (app/page/theme.py).
export function named(name) {
  const key = `${document.documentElement.dataset.theme} ${name}`;
  if (!known.has(key))
    known.set(key, getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim());
  return known.get(key);
}

export function labelWidth(text) {
  ruler.font = `${SMALL_FONT}px ${named("font")}`;
  return Math.max(...text.split("\n").map((line) => ruler.measureText(line).width));
}

export function fillOf(card) {
  if (card.kind !== "op") return named(card.kind === "port" ? "canvas" : "surface");
  return named(card.marks.invalid ? "alarm" : card.colour) || named("grey");
}

// The colour of the ring around a card to which something has happened.
export function ringOf(card) {
  const mark = ["invalid", "added", "changed", "removed"].find((mark) => card.marks[mark]);
  return mark && named(MARKS[mark][1]);
}

export function stylesheet() {
  const of = (pick) => (element) => pick(element.data());
  const rules = {
    core: { "active-bg-opacity": 0 },
    node: {
      shape: "round-rectangle",
      width: "data(width)",
      height: "data(height)",
      label: "data(label)",
      color: "#fff",
      "font-family": named("font").replaceAll('"', ""),
      "font-size": 13,
      "font-weight": 600,
      "text-valign": "center",
      "text-margin-x": of((card) => (card.opens && card.kind === "op" ? -10 : 0)),
      "text-margin-y": of((card) => (card.kind === "group" ? -10 : card.detail ? -7 : 0.5)),
      "min-zoomed-font-size": 4,
      "background-color": of(fillOf),
      "background-image": of(face),
      "background-clip": "none",
      "background-image-containment": "over",
      "background-width": of((card) => `${100 + (200 * BLEED) / card.width}%`),
      "background-height": of((card) => `${100 + (200 * BLEED) / card.height}%`),
      "bounds-expansion": BLEED,
      "underlay-color": of((card) => ringOf(card) ?? named("canvas")),
      "underlay-opacity": of((card) =>
        ringOf(card) && card.kind !== "frame" && (card.kind !== "group" || card.marks.invalid) ? 0.28 : 0,
      ),
      "underlay-padding": 4,
      "overlay-opacity": 0,
      "z-index-compare": "manual",
      "z-index": 1000,
    },
    "node[kind != 'op']": { color: named("text"), "border-width": 1, "border-color": named("faint") },
    "node[kind = 'op'][?marks.uninferred]": { "background-opacity": 0.5 },
    "node[kind = 'port'], node[kind = 'caption']": {
      color: named("muted"),
      "font-size": SMALL_FONT,
      "font-weight": 400,
      "border-style": "dashed",
    },
    "node[kind = 'caption']": {
      "border-width": 0,
      "background-opacity": 0,
      "font-weight": 600,
      events: "no",
    },
    "node[kind = 'frame']": {
      label: of((card) => `−  ${card.label}${card.detail}`),
      "text-valign": "top",
      "text-margin-y": 25,
      "background-color": of((card) => named(card.depth % 2 ? "canvas" : "surface")),
      "border-color": of((card) => named(card.colour || "faint")),
      "z-index": "data(depth)",
    },
    "node.selected": {
      "underlay-color": named("accent"),
      "underlay-opacity": 1,
      "underlay-padding": 5,
      "border-width": 2.5,
      "border-color": named("canvas"),
    },
    "node.selected[kind = 'frame']": { "underlay-opacity": 0, "border-color": named("accent") },
    edge: {
      width: 1.3,
      "curve-style": of((edge) => (edge.isCurved ? "unbundled-bezier" : "straight")),
      "edge-distances": "endpoints",
      "control-point-weights": "data(weights)",
      "control-point-distances": "data(distances)",
      "source-endpoint": "data(start)",
      "target-endpoint": "data(end)",
      "line-style": of((edge) => (edge.isEffect ? "dashed" : "solid")),
      "line-color": named("edge"),
      "target-arrow-color": named("edge"),
      "target-arrow-shape": "triangle",
      "arrow-scale": 0.75,
      "source-label": "data(label)",
      "text-wrap": "wrap",
      "line-height": 1.1,
      "source-text-offset": 0.01,
      "source-text-margin-x": "data(labelX)",
      "source-text-margin-y": "data(labelY)",
      color: of((edge) => named(edge.isPacked ? "accent" : "muted")),
      "font-family": named("font").replaceAll('"', ""),
      "font-size": SMALL_FONT,
      "min-zoomed-font-size": 5,
      "overlay-opacity": 0,
      "z-index-compare": "manual",
      "z-index": 500,
    },
    "edge.selected": { width: 1.8, "line-color": named("accent"), "target-arrow-color": named("accent") },
  };
  return Object.entries(rules).map(([selector, style]) => ({ selector, style }));
}

function face(card) {
  const parts = card.kind === "frame" ? "" : card.kind === "group" ? groupFace(card) : nodeFace(card);
  if (!parts) return "none";
  const [width, height] = [card.width + 2 * BLEED, card.height + 2 * BLEED];
  const box = `width="${width}" height="${height}" viewBox="${-BLEED} ${-BLEED} ${width} ${height}"`;
  const font = `font-family='${named("font")}' font-size="${SMALL_FONT}" text-anchor="middle"`;
  return `data:image/svg+xml,${encodeURIComponent(`<svg xmlns="http://www.w3.org/2000/svg" ${box} ${font}>${parts}</svg>`.toWellFormed())}`;
}

function nodeFace(card) {
  const middle = card.width / 2 - (card.opens ? 10 : 0);
  const detail =
    card.detail && `<text x="${middle}" y="31.5" fill="#fff" opacity=".85">${escaped(card.detail)}</text>`;
  const corners = [
    [card.width - 1, 0],
    [1, 0],
    [card.width - 1, card.height],
    [1, card.height],
  ];
  const badges = marksOf(card)
    .slice(0, 4)
    .map(([sign, colour], index) => badge(corners[index], sign, colour));
  return detail + (card.opens ? openSign(card.width - 15, card.height / 2, "#fff") : "") + badges.join("");
}

function groupFace(card) {
  const counts = marksOf(card).map(
    ([sign, colour, number]) =>
      `<tspan dx="7" font-weight="600" fill="${named(colour)}">${sign}${number}</tspan>`,
  );
  let x = 10;
  const stripe = card.mix.map(([colour, share]) => {
    const width = share * (card.width - 20);
    x += width;
    return `<rect x="${x - width}" y="${card.height - 9}" width="${Math.max(width - 1, 0.5)}" height="3" fill="${named(colour)}"/>`;
  });
  const text = `<text x="${card.width / 2}" y="35" fill="${named("muted")}">${escaped(card.detail)}${counts.join("")}</text>`;
  return text + stripe.join("") + openSign(card.width - 16, 16, named("muted"));
}

function marksOf(card) {
  return Object.keys(MARKS)
    .filter((mark) => card.marks[mark])
    .map((mark) => [...MARKS[mark], card.marks[mark]]);
}

function badge([x, y], sign, colour) {
  const disc = `<circle cx="${x}" cy="${y}" r="8" fill="${named(colour)}" stroke="${named("canvas")}" stroke-width="1.5"/>`;
  return `${disc}<text x="${x}" y="${y + 4}" font-size="11.5" font-weight="700" fill="${named("surface")}">${sign}</text>`;
}

function openSign(x, y, colour) {
  return `<path d="M${x - 4} ${y - 2}l4 4l4 -4" fill="none" stroke="${colour}" stroke-width="1.5" stroke-linecap="round" stroke-linejoin="round"/>`;
}

function escaped(text) {
  return text.replace(/[<>&]/g, (character) => `&#${character.charCodeAt(0)};`).replace(/\p{Cc}/gu, "");
}
