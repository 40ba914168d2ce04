// A scene (app/panels/canvas/scene.py) as a vector picture that stands alone, in the theme of the page.

import { themeValue } from "../lib/theme.js";
import { edgeLabel, labelShapes, text, widthOf } from "./labels.js";
import { fillOf, haloOf } from "./style.js";

const MARGIN = 24;
const LEGEND_ROW = 16;
const ARROW = 7;
const HEADING = 30;

/** @typedef {Record<string, string | number | null>} Attributes A null one is left out. */

/**
 * Each node is a <g class="node" data-id data-name>, and each edge a <g class="edge" data-source
 * data-target>.
 * @param {Picture & Partial<Pick<Scene, "legend" | "selected">>} scene
 * @param {string} [title]
 */
export function toSvg(scene, title = "") {
  const { legend = [], selected } = scene;
  const key = legendOf(legend, scene.width + MARGIN);
  const heading = text(title, 0, -HEADING / 2, themeValue("text"), {
    anchor: "start",
    size: 14,
    weight: 600,
  });
  const top = title ? -MARGIN - HEADING : -MARGIN;
  const width = Math.ceil(Math.max(scene.width + key.width, widthOf(heading)) + 2 * MARGIN);
  const height = Math.ceil(Math.max(scene.height, LEGEND_ROW * legend.length) + MARGIN - top);
  const frames = scene.nodes.filter((node) => node.kind === "frame").sort((a, b) => a.depth - b.depth);
  const others = scene.nodes.filter((node) => node.kind !== "frame");
  /** @param {SceneNode} node */
  const drawNode = (node) => nodeOf(node, node.id === selected);
  const parts = [
    title && tag("title", {}, escaped(title)),
    tag("rect", { x: -MARGIN, y: top, width, height, fill: themeValue("canvas") }),
    title && shapeOf(heading),
    ...frames.map(drawNode),
    ...scene.edges.map((edge) => edgeOf(edge, edge.source === selected || edge.target === selected)),
    ...others.map(drawNode),
    ...key.shapes.map(shapeOf),
  ];
  const root = {
    xmlns: "http://www.w3.org/2000/svg",
    width,
    height,
    viewBox: `${-MARGIN} ${top} ${width} ${height}`,
    "font-family": themeValue("font"),
    "stroke-linecap": "round",
    "stroke-linejoin": "round",
  };
  return tag("svg", root, `\n${parts.join("\n")}\n`);
}

/** @param {SceneNode} node @param {boolean} isSelected */
function nodeOf(node, isSelected) {
  const { width, height } = node;
  /** @param {number} grown @param {Attributes} paint */
  const box = (grown, paint) =>
    tag("rect", {
      x: -grown,
      y: -grown,
      width: width + 2 * grown,
      height: height + 2 * grown,
      rx: 7 + grown,
      ...paint,
    });
  const halo = haloOf(node);
  const parts = [
    tag("title", {}, escaped(node.name || node.label)),
    halo && box(4, { fill: halo, opacity: 0.28 }),
    isSelected && box(3.5, { fill: "none", stroke: themeValue("accent"), "stroke-width": 3 }),
    node.kind !== "caption" &&
      box(0, {
        fill: fillOf(node),
        "fill-opacity": node.kind === "op" && node.marks.uninferred ? 0.5 : null,
        stroke: node.kind === "op" ? null : themeValue("faint"),
        "stroke-dasharray": node.kind === "port" ? "4 3" : null,
      }),
    ...labelShapes(node).map(shapeOf),
  ];
  const place = { transform: moved(node.x - width / 2, node.y - height / 2) };
  return tag(
    "g",
    { class: "node", "data-id": node.id, "data-name": node.name, ...place },
    parts.filter(Boolean).join(""),
  );
}

/** @param {SceneEdge} edge @param {boolean} isSelected */
function edgeOf({ source, target, points, label, label_at, is_effect, is_packed }, isSelected) {
  const colour = themeValue(isSelected ? "accent" : "edge");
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
    parts.push(
      tag("g", { transform: moved(...label_at) }, edgeLabel(label, is_packed).map(shapeOf).join("")),
    );
  return tag("g", { class: "edge", "data-source": source, "data-target": target }, parts.join(""));
}

/**
 * A quadratic B-spline passes through the middle between each two control points.
 * @param {Pair[]} points
 */
function spline([start, ...rest]) {
  const [controls, end] = [rest.slice(0, -1), rest[rest.length - 1]];
  const curves = controls.map(([x, y], index) => {
    const next = controls[index + 1];
    return `Q${pair([x, y])} ${pair(next ? [(x + next[0]) / 2, (y + next[1]) / 2] : end)}`;
  });
  return `M${pair(start)}${curves.join("") || `L${pair(end)}`}`;
}

/** @param {Pair[]} points */
function arrowhead(points) {
  const [[x0, y0], [x, y]] = points.slice(-2);
  const angle = Math.atan2(y - y0, x - x0);
  /** @param {number} turn */
  const barb = (turn) => pair([x - ARROW * Math.cos(angle + turn), y - ARROW * Math.sin(angle + turn)]);
  return `M${pair([x, y])}L${barb(0.45)}L${barb(-0.45)}Z`;
}

/** @param {Scene["legend"]} legend @param {number} x */
function legendOf(legend, x) {
  const words = legend.map(([meaning], row) =>
    text(meaning, x + 14, LEGEND_ROW * row + 8, themeValue("muted"), { anchor: "start" }),
  );
  /** @type {BarShape[]} */
  const swatches = legend.map(([, colour], row) => ({
    bar: [x, LEGEND_ROW * row, 8, 8],
    fill: themeValue(colour) || themeValue("grey"),
  }));
  return {
    shapes: [...swatches, ...words],
    width: Math.max(0, ...words.map((each) => widthOf(each) + 14 + MARGIN)),
  };
}

/** @param {Shape} shape */
function shapeOf(shape) {
  if ("bar" in shape) {
    const [x, y, width, height] = shape.bar;
    return tag("rect", { x, y, width, height, fill: shape.fill });
  }
  if ("path" in shape)
    return tag("path", {
      d: shape.path,
      fill: shape.fill ?? "none",
      stroke: shape.stroke,
      "stroke-width": 1.5,
    });
  const { x, y, fill, size, weight, anchor } = shape;
  const font = { "font-size": size, "font-weight": weight, "text-anchor": anchor };
  return tag("text", { x, y, fill, ...font }, escaped(shape.text));
}

/** @param {string} name @param {Attributes} attributes @param {string} [content] */
function tag(name, attributes, content = "") {
  const written = Object.entries(attributes).map(([key, value]) =>
    value === null ? "" : ` ${key}="${typeof value === "number" ? rounded(value) : escaped(value)}"`,
  );
  return `<${name}${written.join("")}${content ? `>${content}</${name}>` : "/>"}`;
}

/**
 * XML has no way to write control characters, half a surrogate pair, or the last two codes of a plane.
 * @param {string} words
 */
function escaped(words) {
  return words
    .toWellFormed()
    .replace(/[\p{Cc}\ufffe\uffff]/gu, "")
    .replace(/[<>&"]/g, (character) => `&#${character.charCodeAt(0)};`);
}

/** @param {number} x @param {number} y */
function moved(x, y) {
  return `translate(${pair([x, y])})`;
}

/** @param {number[]} point */
function pair(point) {
  return point.map(rounded).join(" ");
}

/** @param {number} number */
function rounded(number) {
  return Math.round(number * 100) / 100;
}
