// The bar above the graph that says where the reader is: model › layer.0 › attention › MatMul.

import { currentScene, onScene } from "./canvas.js";
import { make } from "./dom.js";
import { MOST_HOPS } from "./places.js";
import { status } from "./view.js";

const EYE_LEVEL = 0.35; // with nothing selected, the crumbs are of what is this far down the canvas

const bar = make("nav", { id: "crumbs", ariaLabel: "Breadcrumbs" });
let shown = "";

export function startCrumbs(cy) {
  document.getElementById("stage").append(bar);
  onScene(refresh);
  cy.on("viewport", refresh);
}

function refresh() {
  const scene = currentScene();
  if (!scene) return;
  const selected = scene.cards.find((card) => card.id === scene.selected);
  const below = scene.hops ? [] : framesAround(selected?.frame ?? frameInView(scene), scene);
  const levels = [
    { id: "", label: status.name },
    ...scene.path.slice(0, scene.hops ? -1 : undefined),
    ...below,
  ];
  const crumbs = levels.map(({ id, label }) => ({
    label,
    title: id ? `Show only ${label}` : "Show the whole graph",
    command: ["enter", id],
    className: id === scene.inside && !scene.hops ? "crumb here" : "crumb",
  }));
  if (selected) crumbs.push({ label: selected.label, title: selected.name, className: "crumb" });
  const parts = [...crumbs, ...toolsFor(scene, selected)];
  if (JSON.stringify(parts) === shown) return;
  shown = JSON.stringify(parts);
  bar.replaceChildren(...(parts.length > 1 ? parts.map(element) : []));
}

function toolsFor({ cards, hops, inside }, selected) {
  const tool = (label, title, ...command) => ({ label, title, command, className: "tool" });
  if (hops)
    return [
      tool("−", "Narrow the focus ([)", hops > 1 && "widenFocus", -1),
      { label: `within ${hops} ${hops > 1 ? "edges" : "edge"}`, className: "reach" },
      tool("+", "Widen the focus (])", hops < MOST_HOPS && "widenFocus", 1),
      tool("Leave focus", "Show the graph around it again (X)", "toggleFocus"),
    ];
  return [
    inside && tool("Up", "Up one level (U)", "leave"),
    selected && tool("Focus", "Show only this node’s neighbourhood (X)", "toggleFocus"),
    cards.some((card) => card.opens && card.kind !== "frame") &&
      tool("Open all", "Open one more level (A)", "openAll"),
    cards.some((card) => card.kind === "frame") && tool("Close all", "Close all groups (C)", "closeAll"),
  ].filter(Boolean);
}

function frameInView({ cards }) {
  const { x1, y1, w, h } = window.cy.extent();
  const [x, y] = [x1 + w / 2, y1 + EYE_LEVEL * h];
  const holds = (card) => Math.abs(card.x - x) < card.width / 2 && Math.abs(card.y - y) < card.height / 2;
  return cards.filter((card) => card.kind === "frame" && holds(card)).sort((a, b) => b.depth - a.depth)[0]
    ?.id;
}

function framesAround(id, scene) {
  const frame = id && scene.cards.find((card) => card.id === id);
  return frame ? [...framesAround(frame.frame, scene), frame] : [];
}

function element({ label, title = "", command, className }) {
  const made = make(command ? "button" : "span", { title, className }, label);
  if (command?.[0])
    Object.assign(made.dataset, { command: command[0], argument: JSON.stringify(command[1] ?? null) });
  else if (command) made.disabled = true;
  return made;
}
