// What is written on cards and edges, as plain shapes. The canvas (overlay.js) and the SVG (svg.js) draw them.
//
// A shape is a {text}, a filled or stroked {path}, or a {bar}. A card's origin is its top left corner.

import { MARKS, SMALL_FONT, TITLE_FONT, named } from "./style.js";

export const FRAME_HEADER = 34;
export const SIGN_WIDTH = 30; // of the strip at a card's right edge that opens or enters it

const CHEVRON = "m-4 -2l4 4l4 -4";
const CHEVRON_UP = "m-4 2l4 -4l4 4";
const CORNERS = "m1 -5h4v4m0 -4l-4 4m-2 6h-4v-4m0 4l4 -4";
const DISC = "m-8 0a8 8 0 1 0 16 0a8 8 0 1 0 -16 0";
const LINE_HEIGHT = 12;

const ruler = document.createElement("canvas").getContext("2d");

export function faceOf(card) {
  if (card.kind === "group") return groupFace(card);
  if (card.kind === "frame") return frameFace(card);
  if (card.kind === "op" || card.kind === "boundary") return nodeFace(card);
  const weight = card.kind === "caption" ? 600 : 400;
  return [text(card.label, card.width / 2, card.height / 2 + 4, named("muted"), { weight })];
}

// Its origin is the middle of its left side.
export function edgeFace(label, isPacked) {
  const lines = label.split("\n");
  const top = 4 - (LINE_HEIGHT * (lines.length - 1)) / 2;
  const colour = named(isPacked ? "accent" : "muted");
  return lines.map((line, index) => text(line, 0, top + LINE_HEIGHT * index, colour, { anchor: "start" }));
}

export function fontOf({ weight, size }) {
  return `${weight} ${size}px ${named("font")}`;
}

export function text(words, x, y, fill, options) {
  return { text: words, x, y, fill, size: SMALL_FONT, weight: 400, anchor: "middle", ...options };
}

export function widthOf(shape) {
  ruler.font = fontOf(shape);
  return ruler.measureText(shape.text).width;
}

function title(words, x, y, fill, anchor = "middle") {
  return text(words, x, y, fill, { size: TITLE_FONT, weight: 600, anchor });
}

function sign(path, x, y, stroke) {
  return { path: `M${x} ${y}${path}`, stroke };
}

function nodeFace(card) {
  const { width, height } = card;
  const middle = width / 2 - (card.opens ? 10 : 0);
  const ink = card.kind === "op" ? "#fff" : named("text");
  const corners = [
    [width - 1, 0],
    [1, 0],
    [width - 1, height],
    [1, height],
  ];
  return [
    title(card.label, middle, card.detail ? 17.5 : height / 2 + 4.5, ink),
    card.detail && text(card.detail, middle, 31.5, "#ffffffdd"),
    card.opens && sign(CHEVRON, width - 15, height / 2, ink),
    ...marksOf(card)
      .slice(0, 4)
      .flatMap((mark, index) => badge(...corners[index], mark)),
  ].filter(Boolean);
}

function groupFace(card) {
  const size = text(card.detail, 12, 35, named("muted"), { anchor: "start" });
  let x = 12;
  const stripe = card.mix.map(([colour, share]) => {
    const width = share * (card.width - 24);
    x += width;
    return {
      bar: [x - width, card.height - 8, Math.max(width - 1, 0.5), 3],
      fill: named(colour) || named("grey"),
    };
  });
  return [
    title(card.label, 12, 19, named("text"), "start"),
    sign(CHEVRON, card.width - 16, 15, named("muted")),
    size,
    ...counts(card, 12 + widthOf(size), 35),
    text(card.summary, 12, 49, named("muted"), { anchor: "start" }),
    ...stripe,
  ];
}

function frameFace(card) {
  const label = title(card.label, 28, 22, named("text"), "start");
  const marks = counts(card, 28 + widthOf(label), 22);
  return [
    sign(CHEVRON_UP, 16, 17, named("muted")),
    label,
    ...marks.filter((mark) => mark.x + widthOf(mark) < card.width - SIGN_WIDTH),
    sign(CORNERS, card.width - 17, 17, named("muted")),
  ];
}

// "+3 −12 ~4", from left to right. A node's frame has marks, but nothing to count.
function counts(card, x, y) {
  return marksOf(card).map(({ symbol, colour, number }) => {
    const words = symbol + (card.name ? "" : number.toLocaleString("en"));
    const shape = text(words, x + 8, y, colour, { weight: 600, anchor: "start" });
    x = shape.x + widthOf(shape);
    return shape;
  });
}

function badge(x, y, { symbol, colour }) {
  return [
    { path: `M${x} ${y}${DISC}`, fill: colour, stroke: named("canvas") },
    text(symbol, x, y + 4, named("surface"), { size: 11.5, weight: 700 }),
  ];
}

function marksOf(card) {
  return Object.entries(MARKS)
    .filter(([mark]) => card.marks[mark])
    .map(([mark, [symbol, colour]]) => ({ symbol, colour: named(colour), number: card.marks[mark] }));
}
