// A scene (app/page/scene.py) as a vector picture that stands alone, in the theme of the page.

import { edgeFace, faceOf, text, widthOf } from "./faces.js";
import { fillOf, haloOf, named } from "./style.js";

const MARGIN = 24;
const LEGEND_ROW = 16;
const ARROW = 7;

// Each card is a <g class="card" data-id data-name>, and each edge a <g class="edge" data-source data-target>.
export function toSvg(scene, { title = "", legend = scene.legend ?? [] } = {}) {
  const key = legendOf(legend, scene.width + MARGIN);
  const width = Math.ceil(scene.width + key.width + 2 * MARGIN);
  const height = Math.ceil(Math.max(scene.height, LEGEND_ROW * legend.length) + 2 * MARGIN);
  const frames = scene.cards.filter((card) => card.kind === "frame").sort((a, b) => a.depth - b.depth);
  const others = scene.cards.filter((card) => card.kind !== "frame");
  const drawCard = (card) => cardOf(card, card.id === scene.selected);
  const parts = [
    title && tag("title", {}, escaped(title)),
    tag("rect", { x: -MARGIN, y: -MARGIN, width, height, fill: named("canvas") }),
    ...frames.map(drawCard),
    ...scene.edges.map((edge) => edgeOf(edge, [edge.source, edge.target].includes(scene.selected))),
    ...others.map(drawCard),
    ...key.shapes.map(shapeOf),
  ];
  const root = {
    xmlns: "http://www.w3.org/2000/svg",
    width,
    height,
    viewBox: `${-MARGIN} ${-MARGIN} ${width} ${height}`,
    "font-family": named("font"),
    "stroke-linecap": "round",
    "stroke-linejoin": "round",
  };
  return tag("svg", root, `\n${parts.join("\n")}\n`);
}

function cardOf(card, isSelected) {
  const { width, height } = card;
  const box = (grown, paint) =>
    tag("rect", {
      x: -grown,
      y: -grown,
      width: width + 2 * grown,
      height: height + 2 * grown,
      rx: 7 + grown,
      ...paint,
    });
  const halo = haloOf(card);
  const parts = [
    tag("title", {}, escaped(card.name || card.label)),
    halo && box(4, { fill: halo, opacity: 0.28 }),
    isSelected && box(3.5, { fill: "none", stroke: named("accent"), "stroke-width": 3 }),
    card.kind !== "caption" &&
      box(0, {
        fill: fillOf(card),
        "fill-opacity": card.kind === "op" && card.marks.uninferred ? 0.5 : null,
        stroke: card.kind === "op" ? null : named("faint"),
        "stroke-dasharray": card.kind === "port" ? "4 3" : null,
      }),
    ...faceOf(card).map(shapeOf),
  ];
  const place = { transform: moved(card.x - width / 2, card.y - height / 2) };
  return tag(
    "g",
    { class: "card", "data-id": card.id, "data-name": card.name, ...place },
    parts.filter(Boolean).join(""),
  );
}

function edgeOf({ source, target, points, label, label_at, is_effect, is_packed }, isSelected) {
  const colour = named(isSelected ? "accent" : "edge");
  const dashes = is_effect ? "6 3" : null;
  const parts = [
    tag("path", {
      d: spline(points),
      fill: "none",
      stroke: colour,
      "stroke-width": 1.3,
      "stroke-dasharray": dashes,
    }),
    tag("path", { d: arrowhead(points), fill: colour }),
  ];
  if (label && label_at)
    parts.push(tag("g", { transform: moved(...label_at) }, edgeFace(label, is_packed).map(shapeOf).join("")));
  return tag("g", { class: "edge", "data-source": source, "data-target": target }, parts.join(""));
}

// A quadratic B-spline passes through the middle between each two control points.
function spline([start, ...rest]) {
  const [controls, end] = [rest.slice(0, -1), rest.at(-1)];
  const curves = controls.map(([x, y], index) => {
    const next = controls[index + 1];
    return `Q${pair([x, y])} ${pair(next ? [(x + next[0]) / 2, (y + next[1]) / 2] : end)}`;
  });
  return `M${pair(start)}${curves.join("") || `L${pair(end)}`}`;
}

function arrowhead(points) {
  const [[x0, y0], [x, y]] = points.slice(-2);
  const angle = Math.atan2(y - y0, x - x0);
  const barb = (turn) => pair([x - ARROW * Math.cos(angle + turn), y - ARROW * Math.sin(angle + turn)]);
  return `M${pair([x, y])}L${barb(0.45)}L${barb(-0.45)}Z`;
}

function legendOf(legend, x) {
  const words = legend.map(([meaning], row) =>
    text(meaning, x + 14, LEGEND_ROW * row + 8, named("muted"), { anchor: "start" }),
  );
  const swatches = legend.map(([, colour], row) => ({
    bar: [x, LEGEND_ROW * row, 8, 8],
    fill: named(colour) || named("grey"),
  }));
  return {
    shapes: [...swatches, ...words],
    width: Math.max(0, ...words.map((each) => widthOf(each) + 14 + MARGIN)),
  };
}

function shapeOf({ text, path, bar, x, y, fill, stroke, size, weight, anchor }) {
  if (bar) return tag("rect", { x: bar[0], y: bar[1], width: bar[2], height: bar[3], fill });
  if (path) return tag("path", { d: path, fill: fill ?? "none", stroke, "stroke-width": 1.5 });
  return tag(
    "text",
    { x, y, fill, "font-size": size, "font-weight": weight, "text-anchor": anchor },
    escaped(text),
  );
}

function tag(name, attributes, content = "") {
  const written = Object.entries(attributes)
    .filter(([, value]) => value != null)
    .map(([key, value]) => ` ${key}="${typeof value === "number" ? rounded(value) : escaped(value)}"`);
  return `<${name}${written.join("")}${content ? `>${content}</${name}>` : "/>"}`;
}

// XML has no way to write control characters, half a surrogate pair, or the last two codes of a plane.
function escaped(words) {
  return words
    .toWellFormed()
    .replace(/[\p{Cc}\ufffe\uffff]/gu, "")
    .replace(/[<>&"]/g, (character) => `&#${character.charCodeAt(0)};`);
}

function moved(x, y) {
  return `translate(${pair([x, y])})`;
}

function pair(point) {
  return point.map(rounded).join(" ");
}

function rounded(number) {
  return Math.round(number * 100) / 100;
}
